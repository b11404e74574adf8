import { join } from "node:path";
import { describe, expect, it } from "vitest";
import { explanationText } from "../../infra/cli/explain/text.js";
import { withNatsOnce } from "../../shared/adapters/nats/connect.js";
import { readExplanation } from "../../shared/inspect/explain.js";
import { subjects } from "../../shared/protocol/subjects.js";
import { type Subscription, subscriptionId } from "../../shared/protocol/subscription.js";
import { writeGrants, writeSubscription } from "../../shared/records/control.js";
import {
  admin,
  eventually,
  gates,
  serviceAccount,
  sluice,
  startNats,
  system,
  tempDir,
  Widget,
} from "../support/index.js";

/** What the command prints, without a process for each look. */
async function explain(url: string, object: string, namespace: string) {
  const [kind, name] = object.split("/") as [string, string];
  const asked = { kind, name, namespace };
  const found = await withNatsOnce({ url }, "test", (bus) => readExplanation(bus, asked));
  return explanationText(asked, [{ name: null, ...found }]).replace(/: +/g, ": ");
}

const MOODY = `
const moody = defineFunction({
  name: "moody",
  for: Widget,
  owns: [ConfigMap],
  selector: "!skip",
  async reconcile({ metadata: { name } }, ctx) {
    if (name === "terminal") throw new TerminalError("no \\u001b[2J way");
    if (name === "failing") throw new Error("not yet");
    if (name === "slow") await gate(ctx, "slow");
    if (name === "good") await ctx.apply({ ...ConfigMap, metadata: { name: "child" } });
    if (name === "periodic") return { requeueAfter: "2h" };
  },
});
const Policy = defineKind({
  apiVersion: "absent.example.com/v1", kind: "Policy", plural: "rulebooks", shortNames: ["pol"], spec: z.object({}),
});
export default [
  moody,
  defineFunction({ name: "early", for: Policy, reconcile() {} }),
  defineFunction({ name: "nosy", for: Secret, reconcile() {} }),
];`;

describe("sluice explain", () => {
  it("says why an object ran, or why it does not", async () => {
    const { nats, ns, ...sys } = await system();
    const rules = [
      { apiGroups: ["*"], resources: ["widgets", "configmaps"], verbs: ["get", "list", "watch"] },
    ];
    const { name: account } = await serviceAccount(ns, rules);
    const teams = [{ name: "a", serviceAccount: `${ns}/${account}` }];
    const file = join(tempDir({ "teams.json": JSON.stringify({ teams }) }), "teams.json");
    const gate = gates();
    const forwarder = sys.forwarder({ SLUICE_TEAMS: file });
    const worker = sys.worker(gate.source + MOODY, { WATCH_NAMESPACE: `${ns},elsewhere` });
    const says = (object: string, pattern: RegExp, namespace = ns) =>
      eventually(async () => expect(await explain(nats.url, object, namespace)).toMatch(pattern));
    await Promise.all(["good", "terminal", "failing", "slow", "periodic"].map((name) => sys.widget(name)));
    await sys.widget("skipped", {}, { labels: { skip: "yes" } });

    await says(
      "Widget/good",
      /State: idle\n +Last run: .* ago\)\n +Because: Widget\S+ \S+ changed.*\n +Outcome: reconciled\n +Next run/,
    );
    await says("widgets/slow", /State: running now\n +Last run: none/);
    gate.open("slow");
    await says("widget/periodic", /State: waiting[^]*Next requeue: .* \(in (2h|1h5\dm)\)/);
    await says("widget/failing", /Because: a retry[^]*failed, \d+ in a row\n +Error: not yet\n +Next retry/);
    await says("widget/terminal", /not retried until[^]*Outcome: terminal\n +Error: no +\[2J way/);
    await says("widget/skipped", /do not match the function's selector, !skip\n/);
    await says("widget/absent", /the forwarder sees no Widget/);
    await says("cm/child", /Child of: Widget\S+ \S+\/good[^]*Outcome: reconciled/);
    await says("cm/stranger", /owns or watches this kind, but the forwarder sees no such object/);
    await says("widget/good", /outside the function's scope/, "other");
    await says("widget/good", /outside the forwarder's scope/, "elsewhere");
    for (const name of ["policies.absent.example.com", "rulebooks", "pol"])
      await says(`${name}/a`, /Policy\S+ in \S+ is not served by the cluster/);
    await says("secret/a", /Secret in \S+ is forbidden: .*"secrets"/);
    await says("pod/a", /No function reconciles.*\nThere are functions for Policy\S+, Secret, Widget/);
    await admin.patch({ ...Widget, namespace: ns, name: "good" }, { metadata: { labels: { skip: "yes" } } });
    await says("widget/good", /do not match the function's selector/);

    await worker.stop();
    await sys.widget("late");
    await says("widget/late", /State: queued\n +Held up: no worker/);
    await forwarder.stop();
    await says("widget/late", /no forwarder is active/);

    const text = sluice(["explain", "WIDGET", "terminal", "-n", ns], { NATS_URL: nats.url });
    const json = sluice(["explain", "widget/terminal", "-n", ns, "--json", "--teams", file], {
      NATS_URL: nats.url,
    });
    expect([(await text.exited).code, (await json.exited).code]).toEqual([0, 0]);
    expect(text.stdout).toMatch(/Outcome: +terminal/);
    const key = {
      state: "idle",
      last: { outcome: "terminal", error: "no \u001b[2J way" },
      obstacles: [{ code: "no-forwarder" }, { code: "no-worker" }, { code: "terminal" }],
    };
    expect(JSON.parse(json.stdout)).toMatchObject({
      v: 1,
      teams: [{ name: "a", functions: [{ function: "moody", role: "primary", key }] }],
    });
  });

  it("names a conflict, and takes no namespace for a cluster-scoped kind", async () => {
    const { url } = await startNats();
    expect(await explain(url, "node/a", "default")).toMatch(/No function has subscribed/);
    const kind = { apiVersion: "v1", kind: "Node" };
    const subscription: Subscription = {
      v: 1,
      function: "f",
      revision: "r",
      scope: { namespaces: ["x"] },
      kinds: [kind],
    };
    const grants = [{ kind, namespaces: [""], state: "conflict" as const, reason: "team b comes earlier" }];
    await eventually(async () => {
      await withNatsOnce({ url }, "test", async (bus) => {
        await bus.ensureStreams();
        await writeSubscription(bus, subscription);
        await writeGrants(bus, { subscription: subscriptionId(subscription), forwarder: "all", grants });
        await bus.publish(subjects.forwarder("all"), '{"v":1,"holder":"x"}');
      });
      expect(await explain(url, "nodes/a", "default")).toMatch(/^Node a,[^]*claimed by another team: team b/);
    });
  });
});
