// A team's identity in Kubernetes.
export interface ServiceAccount {
  namespace: string;
  name: string;
}

export const nameOf = ({ namespace, name }: ServiceAccount): string => `${namespace}/${name}`;

/** Who a ServiceAccount is to the authorizer. An access review does not look the groups up by itself. */
export function identityOf({ namespace, name }: ServiceAccount): { user: string; groups: string[] } {
  return {
    user: `system:serviceaccount:${namespace}:${name}`,
    groups: ["system:serviceaccounts", `system:serviceaccounts:${namespace}`, "system:authenticated"],
  };
}
