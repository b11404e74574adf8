// A Bundle has its copy in many namespaces. How soon does a new namespace get one, and one that leaves lose it?
import { readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import pLimit from "p-limit";
import { crdsOf } from "../../../dist/shared/api/crd.js";
import { loadFunctions } from "../../../dist/shared/loader/load.js";
import { eventually } from "../../support/wait.js";
import { startFleet } from "../fleet.js";
import { ConfigMap } from "../stage.js";
import { percentile } from "../statistics.js";
import type { Scenario } from "../trial.js";

const EXAMPLE = "../../../functions/trust-bundle/index";
const CHANGES = 20;
const Namespace = { apiVersion: "v1", kind: "Namespace" };

export const trustBundle: Scenario = {
  name: "trust-bundle",
  contenders: ["sluice"],
  objects: 1000,
  rounds: 1,
  onlyByName: true,
  async measure(trial) {
    const { client, plane } = trial.stage;
    const name = `bundle-${Date.now()}`;
    const { functions } = await loadFunctions([fileURLToPath(new URL(`${EXAMPLE}.ts`, import.meta.url))]);
    for (const crd of crdsOf(functions.map(({ fn }) => fn))) await client.installCrd(crd);
    const add = (index: number) =>
      client.create({ ...Namespace, metadata: { name: `${name}-${index}`, labels: { [name]: "" } } });
    const limit = pLimit(32);
    await Promise.all(Array.from({ length: trial.options.objects }, (_, index) => limit(add, index)));
    const data = { "ca.crt": readFileSync(plane.caFile, "utf8") };
    await client.create({ ...ConfigMap, metadata: { name, namespace: "default" }, data });

    const fleet = await startFleet(trial, EXAMPLE, { TRUST_NAMESPACE: "default" });
    await Promise.all([fleet.forwarder("forwarder"), fleet.worker("worker")]);
    const bundle = await client.create({
      ...{ apiVersion: "trust.example.com/v1", kind: "Bundle", metadata: { name } },
      spec: { sources: [{ kind: "ConfigMap", name }], namespaceSelector: { matchLabels: { [name]: "" } } },
    });
    await eventually(async () => (await client.get(bundle)).status?.copies === trial.options.objects);

    /** Milliseconds from sending `change` until the namespace has its copy, or has none. */
    async function time(index: number, change: () => Promise<unknown>, hasCopy: boolean): Promise<number> {
      await trial.rest();
      const start = performance.now();
      await change();
      while (Boolean(await client.find({ ...ConfigMap, name, namespace: `${name}-${index}` })) !== hasCopy)
        await sleep(10);
      return performance.now() - start;
    }
    const [gains, cost] = await trial.costOf(async () => {
      const waits = [];
      for (let index = trial.options.objects; waits.length < CHANGES; index++)
        waits.push(await time(index, () => add(index), true));
      return waits;
    }, "now");
    const losses = [];
    for (let index = 0; index < CHANGES; index++) {
      const namespace = { ...Namespace, metadata: { name: `${name}-${index}` } };
      const unlabel = () => client.patch(namespace, { metadata: { labels: { [name]: null } } });
      losses.push(await time(index, unlabel, false));
    }
    return {
      "new namespace to its copy, p50 (ms)": percentile(gains, 50),
      "the slowest (ms)": percentile(gains, 100),
      "writes of copies for each": cost["API writes"]! / CHANGES,
      "label removed to no copy, p50 (ms)": percentile(losses, 50),
    };
  },
};
