// One drill: a healthy system is quiet, a fault fires the alert in a real Prometheus, the entry's commands show the
// cause, and its cure ends the alert. RUNBOOK_SHOW=1 prints what the person on call would see.
import { expect, it } from "vitest";
import { eventually } from "../support/index.js";
import { ALERTS, type AlertRule, FORWARDER, startPrometheus, WORKER } from "../support/prometheus.js";
import { runCommand } from "./commands.js";
import { ENTRIES } from "./entries.js";
import { type Stage, stage } from "./stage.js";

interface Steps {
  withStandby?: boolean;
  /** A threshold or range of the shortened rule that does not suit the drill, and what replaces it. */
  threshold?: [string, string];
  fault(): unknown;
  /** What the commands under "Cause" must print. */
  shows: RegExp;
  /** What the cure says in words. Its commands are run afterwards. */
  mend?(): unknown;
  /** What must hold after the cure, beyond the end of the alert. */
  cured?(): unknown;
}

function shortened(rule: AlertRule, threshold?: [string, string]): AlertRule {
  const expr = rule.expr.replace(/\[\d+[mh]\]/g, "[8s]");
  return { ...rule, for: rule.for && "1s", expr: threshold ? expr.replace(...threshold) : expr };
}

/** `plan` may change the Pods' variables, since they start after it. */
export function drill(alert: string, plan: (stage: Stage) => Steps | Promise<Steps>): void {
  it(alert, async () => {
    const scene = await stage();
    const steps = await plan(scene);
    const pods = [scene.forwarder, scene.worker, ...(steps.withStandby ? [scene.standby] : [])];
    const targets = pods.map((pod) => {
      const labels =
        pod === scene.worker ? { ...WORKER, namespace: "web" } : { ...FORWARDER, namespace: "sluice" };
      return [pod.address, { ...labels, pod: pod.name }];
    });
    for (const pod of pods) pod.start();
    const rule = shortened(
      ALERTS.find((one) => one.alert === alert)!,
      steps.threshold,
    );
    const prometheus = await startPrometheus(Object.fromEntries(targets), [rule]);
    const alerts = async (): Promise<any[]> => (await prometheus.rules())[0].alerts;
    // An alert also ends when its series go missing, and that is no cure.
    const quiet = () =>
      eventually(async () => {
        expect(await prometheus.query("sluice_nats_up == 1")).toHaveLength(pods.length);
        expect(await prometheus.query("sluice_function_replicas > 0")).toHaveLength(1);
        expect(await prometheus.query(rule.expr)).toEqual([]);
        expect(await alerts()).toEqual([]);
      }, 45_000);

    await quiet();
    await steps.fault();
    const { labels, annotations } = await eventually(
      async () => (await alerts()).find(({ state }) => state === "firing") ?? null,
    );
    expect(annotations.summary).not.toMatch(/<no value>|error expanding| {2}|^ | \./);

    const variables = {
      SLUICE_TEAM: "drill",
      FUNCTION: labels.controller,
      NAMESPACE: labels.namespace ?? "web",
      POD: labels.pod,
      DEPLOYMENT: "drill",
      OBJECT: "widget/a",
      OBJECT_NAMESPACE: scene.ns,
    };
    async function follow(lines: string[]): Promise<string> {
      let text = "";
      for (const line of lines) text += `$ ${line}\n${await runCommand(line, variables, scene)}\n`;
      return text;
    }
    const cause = await follow(ENTRIES[alert].cause);
    expect(cause).toMatch(steps.shows);
    await steps.mend?.();
    const cure = await follow(ENTRIES[alert].cure);
    if (process.env.RUNBOOK_SHOW) console.log(`${alert}: ${annotations.summary}\n${cause}${cure}`);
    await quiet();
    await steps.cured?.();
  });
}
