// Turns what an account must be allowed into roles and bindings.
import type { Manifest } from "../../shared/api/objects.js";
import type { ServiceAccount } from "../../shared/protocol/identity.js";
import { labelsOf, type Plan } from "./plan.js";
import type { Access } from "./rights.js";

const GROUP = "rbac.authorization.k8s.io";

export interface Rule {
  apiGroups: string[];
  resources: string[];
  resourceNames?: string[];
  verbs: string[];
}

/** One rule for each resource and set of names, sorted, so that a change shows as a small diff. */
export function rulesOf(access: readonly Access[]): Rule[] {
  const rules = new Map<string, Rule>();
  for (const { group, resource, verbs, names } of access) {
    const resourceNames = names && [...new Set(names)].sort();
    const id = JSON.stringify([group, resource, resourceNames]);
    rules.set(id, {
      apiGroups: [group],
      resources: [resource],
      ...(resourceNames && { resourceNames }),
      verbs: [...new Set([...(rules.get(id)?.verbs ?? []), ...verbs])].sort(),
    });
  }
  return [...rules.keys()].sort().map((id) => rules.get(id)!);
}

/** A Role in each namespace that needs one, and a ClusterRole only for what no Role can give. */
export function rolesOf(
  plan: Plan,
  name: string,
  account: ServiceAccount,
  access: readonly Access[],
): Manifest[] {
  const places = new Map<string, Access[]>();
  for (const each of access) {
    for (const place of each.namespace ? [each.namespace] : (plan.scope.namespaces ?? ["*"]))
      places.set(place, [...(places.get(place) ?? []), each]);
  }
  return [...places.keys()].sort().flatMap((place) => {
    const kind = place === "*" ? "ClusterRole" : "Role";
    const metadata = { name, ...(place !== "*" && { namespace: place }), labels: labelsOf(plan) };
    return [
      { apiVersion: `${GROUP}/v1`, kind, metadata, rules: rulesOf(places.get(place)!) },
      {
        apiVersion: `${GROUP}/v1`,
        kind: `${kind}Binding`,
        metadata,
        roleRef: { apiGroup: GROUP, kind, name },
        subjects: [{ kind: "ServiceAccount", name: account.name, namespace: account.namespace }],
      },
    ];
  });
}

/** The worker's ServiceAccount, its rights, and the forwarder's. */
export function rbacOf(plan: Plan): Manifest[] {
  const { name, namespace } = plan;
  // Roles stand outside the worker's namespace, where another team may deploy the same name.
  const role = `sluice:${namespace}:${name}`;
  return [
    { apiVersion: "v1", kind: "ServiceAccount", metadata: { name, namespace, labels: labelsOf(plan) } },
    ...rolesOf(plan, role, { namespace, name }, plan.access.worker),
    ...rolesOf(plan, `${role}:forwarder`, plan.forwarder, plan.access.forwarder),
  ];
}
