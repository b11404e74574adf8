// The job of `shared-pods` as a Sluice function: each of a team's Notes shows the status message of the Pod that has
// its name.
import { defineFunction } from "kube-sluice";
import { Note } from "./function.js";

const Pod = { apiVersion: "v1", kind: "Pod" } as const;
const team = process.env.TEAM!;
const selector = `team=${team}`;

export default defineFunction({
  name: team,
  for: Note,
  selector,
  watches: [{ kind: Pod, selector, map: ({ metadata: { name, namespace } }) => [{ name, namespace }] }],
  async reconcile({ metadata: { name } }, ctx) {
    const pod = await ctx.get(Pod, { name });
    return { status: { text: pod?.status?.message ?? "" } };
  },
});
