// What lets people read a team with their own kubeconfig: a ServiceAccount with no rights, whose token logs in to the
// team's viewer account, and a Role that may request that token and reach NATS.
import type { Context } from "../../shared/index.js";
import { podsIn, viewerOf } from "../../shared/protocol/login.js";
import { ServiceAccount } from "./members.js";

export async function applyViewer(
  ctx: Context,
  team: string,
  namespace: string,
  natsUrl: string,
): Promise<void> {
  const metadata = { namespace, name: viewerOf(team) };
  const rule = (resource: string, resourceNames: string[], verbs: string[]) =>
    // To Kubernetes, no names means every name.
    resourceNames.length > 0 ? [{ apiGroups: [""], resources: [resource], resourceNames, verbs }] : [];
  const pods = podsIn(natsUrl, namespace).map(({ pod }) => pod);
  await ctx.apply({ ...ServiceAccount, metadata, automountServiceAccountToken: false });
  await ctx.apply({
    apiVersion: "rbac.authorization.k8s.io/v1",
    kind: "Role",
    metadata,
    rules: [
      ...rule("serviceaccounts/token", [metadata.name], ["create"]),
      ...rule("pods/portforward", pods, ["get", "create"]),
    ],
  });
}
