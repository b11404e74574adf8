// The Sluice of the sharing scenarios: one NATS and one forwarder, and a team with its own account for each controller.
import assert from "node:assert/strict";
import { startAccounts } from "./accounts.js";
import { CONCURRENCY } from "./contenders/index.js";
import type { Trial, TrialOptions } from "./trial.js";
import { sum } from "./usage.js";

const RBAC = "rbac.authorization.k8s.io";

export const teamsOf = ({ controllers }: TrialOptions) =>
  Array.from({ length: controllers! }, (_, index) => `tenant-${index}`);

export async function startPlatform(trial: Trial) {
  const teams = teamsOf(trial.options);
  const common = { apiVersion: `${RBAC}/v1`, metadata: { name: "tenants" } };
  const verbs = ["list", "watch"];
  await trial.stage.client.apply({
    ...common,
    kind: "ClusterRole",
    rules: [
      { apiGroups: ["bench.example.com"], resources: ["notes"], verbs },
      { apiGroups: [""], resources: ["configmaps", "pods"], verbs },
    ],
  });
  await trial.stage.client.apply({
    ...common,
    kind: "ClusterRoleBinding",
    roleRef: { apiGroup: RBAC, kind: "ClusterRole", name: "tenants" },
    subjects: teams.map((name) => ({ kind: "ServiceAccount", namespace: "default", name })),
  });
  const { nats, keyFile, startForwarder } = await startAccounts(trial, teams, "128Mi");
  startForwarder();

  return {
    /** The environment of a team's worker. */
    envOf: (team: string) => ({
      NATS_URL: nats.url,
      NATS_NKEY: keyFile(team),
      SLUICE_CONCURRENCY: CONCURRENCY,
    }),
    /** The lag of a team's function, as KEDA reads it. With any lag, KEDA would start a worker. */
    async lagOf(team: string, fn: string): Promise<number> {
      const report: any = await (await fetch(`${nats.monitorUrl}/jsz?acc=${team}&consumers=true`)).json();
      const consumers = report.account_details
        .find(({ name }: any) => name === team)
        .stream_detail.flatMap((stream: any) => stream.consumer_detail ?? [])
        .filter(({ name }: any) => name.startsWith(`${fn}_`));
      assert(consumers.length > 0, `${team} has no consumer of ${fn}`);
      return sum(consumers.map((consumer: any) => consumer.num_pending + consumer.num_ack_pending));
    },
  };
}
