// What lets people reach a team with their own kubeconfig: one Role to read, and one to send commands. Each may reach
// NATS, and request the token of a ServiceAccount that has no rights, but logs in to an account made for the purpose.
import type { Context } from "../../shared/index.js";
import { oncallOf, podsIn, viewerOf } from "../../shared/protocol/login.js";
import { ServiceAccount } from "./members.js";

export async function applyRoles(
  ctx: Context,
  team: string,
  namespace: string,
  natsUrl: string,
): Promise<void> {
  const rule = (resource: string, resourceNames: string[], verbs: string[]) =>
    // To Kubernetes, no names means every name.
    resourceNames.length > 0 ? [{ apiGroups: [""], resources: [resource], resourceNames, verbs }] : [];
  const pods = podsIn(natsUrl, namespace).map(({ pod }) => pod);
  for (const name of [viewerOf(team), oncallOf(team)]) {
    const metadata = { namespace, name };
    await ctx.apply({ ...ServiceAccount, metadata, automountServiceAccountToken: false });
    await ctx.apply({
      apiVersion: "rbac.authorization.k8s.io/v1",
      kind: "Role",
      metadata,
      rules: [
        ...rule("serviceaccounts/token", [name], ["create"]),
        ...rule("pods/portforward", pods, ["get", "create"]),
      ],
    });
  }
}
