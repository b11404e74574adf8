// What happens to the platform's Pods while the teams work.
import assert from "node:assert/strict";
import { eventually } from "../support/wait.js";
import { underChanges } from "./changes.js";
import { teamsReady } from "./functions.js";
import { platformReady } from "./platform.js";
import { PLATFORM, SHOP, TIMEOUT, type Tools } from "./tools.js";

/** Each node in turn, so that whichever leads a stream is among them. */
export const killNats = (tools: Tools) =>
  underChanges(tools, async () => {
    for (const pod of await tools.podsOf("nats")) {
      await tools.kubectl("-n", PLATFORM, "delete", pod, "--now");
      await eventually(() => tools.kubectl("-n", PLATFORM, "wait", "--for=condition=Ready", pod, TIMEOUT));
    }
  });

const READ_METRICS = `fetch("http://127.0.0.1:8080/metrics").then((answer) => answer.text()).then(console.log)`;
/** Deleting the Pod would send SIGTERM first, and the forwarder would hand over its leases. */
const KILL_FORWARDER = `
  const isForwarder = (pid) => fs.readFileSync("/proc/" + pid + "/cmdline", "utf8").endsWith("\\0forward\\0");
  process.kill(Number(fs.readdirSync("/proc").filter(Number).find(isForwarder)), "SIGKILL");`;

export function killForwarder(tools: Tools): Promise<string> {
  const node = (pod: string, script: string) =>
    tools.kubectl("-n", PLATFORM, "exec", pod, "--", "node", "--eval", script);
  const leads = new RegExp(`^leader_election_master_status{.*team="${SHOP}".*} 1$`, "m");
  return underChanges(tools, async () => {
    const active: string[] = [];
    for (const pod of await tools.podsOf("forwarder"))
      if (leads.test(await node(pod, READ_METRICS))) active.push(pod);
    assert.equal(active.length, 1, "the number of active forwarders");
    // The container can end before the command does.
    await node(active[0]!, KILL_FORWARDER).catch(() => {});
    await eventually(async () => {
      const { status } = await tools.get("-n", PLATFORM, active[0]!);
      assert.equal(status.containerStatuses[0].lastState.terminated?.exitCode, 137);
    });
    await platformReady(tools);
  });
}

/** As docs/platform.md has it. The workers are left alone, and must find the new CA. */
export function replaceRoot(tools: Tools): Promise<string> {
  const { kubectl, get } = tools;
  const authority = async () => (await get("-n", PLATFORM, "configmap/sluice-nats")).data["ca.crt"];
  return underChanges(tools, async () => {
    const old = await authority();
    await kubectl("-n", PLATFORM, "delete", "secret", "sluice-root");
    await kubectl("-n", PLATFORM, "delete", "pods", "--selector=app.kubernetes.io/part-of=sluice");
    await platformReady(tools);
    await teamsReady(tools);
    assert.notEqual(await authority(), old);
  });
}
