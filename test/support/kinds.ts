// Kinds that every test control plane serves, and its garbage collector knows. Spec and status take any fields.
export const Widget = { apiVersion: "test.example.com/v1", kind: "Widget" } as const;
/** Cluster-scoped. */
export const Gadget = { apiVersion: "test.example.com/v1", kind: "Gadget" } as const;

export const ConfigMap = { apiVersion: "v1", kind: "ConfigMap" };
export const Secret = { apiVersion: "v1", kind: "Secret" };

/** A CRD like Widget's, for any kind. Its plural is the kind in lower case, plus "s". */
export function looseCrd({ apiVersion, kind }: { apiVersion: string; kind: string }, scope = "Namespaced") {
  const [group, version] = apiVersion.split("/");
  const plural = `${kind.toLowerCase()}s`;
  const anything = { type: "object", "x-kubernetes-preserve-unknown-fields": true };
  const schema = { openAPIV3Schema: { type: "object", properties: { spec: anything, status: anything } } };
  return {
    apiVersion: "apiextensions.k8s.io/v1",
    kind: "CustomResourceDefinition",
    metadata: { name: `${plural}.${group}` },
    spec: {
      group,
      scope,
      names: { kind, plural },
      versions: [{ name: version, served: true, storage: true, subresources: { status: {} }, schema }],
    },
  };
}

export const TEST_CRDS = [looseCrd(Widget), looseCrd(Gadget, "Cluster")];
