// An Operator Lifecycle Manager bundle. Whoever installs it chooses the namespaces, so nothing here may name them.
import { UsageError } from "../../shared/api/errors.js";
import { isStandalone } from "../../shared/api/function.js";
import { groupOf, type KindRef, type Manifest } from "../../shared/api/objects.js";
import { declaredKinds, distinctKinds } from "../../shared/protocol/subscription.js";
import { bundledConversions, webhookDefinitions, withOlmAdmission } from "./admission.js";
import { labelsOf, type Plan } from "./plan.js";
import { rolesOf, rulesOf } from "./rbac.js";
import { type Access, resolverFor } from "./rights.js";
import { deploymentOf, fromField } from "./workload.js";
import { toYaml } from "./yaml.js";

const INSTALL_MODES = ["OwnNamespace", "SingleNamespace", "MultiNamespace", "AllNamespaces"];

/** What the bundle's manifests folder holds. */
export function bundleManifests(plan: Plan, version: string): Manifest[] {
  // A ClusterServiceVersion gives rights only to accounts of its own, and a plain binding cannot follow its targets.
  const everywhere = plan.access.forwarder.map((access) => ({ ...access, namespace: "*" }));
  return [
    ...plan.definitions,
    ...rolesOf(plan, `sluice:${plan.name}:forwarder`, plan.forwarder, everywhere),
    serviceVersionOf(withOlmAdmission(plan), version),
  ];
}

/** Text by path. File names hold no version, so that a new bundle replaces the last. */
export function bundleFiles(plan: Plan, version: string): Record<string, string> {
  const annotations = Object.entries({
    "mediatype.v1": "registry+v1",
    "manifests.v1": "manifests/",
    "metadata.v1": "metadata/",
    "package.v1": plan.name,
    "channels.v1": "stable",
    "channel.default.v1": "stable",
  }).map(([key, value]) => [`operators.operatorframework.io.bundle.${key}`, value] as const);
  const pathOf = ({ kind, metadata }: Manifest): string =>
    `manifests/${kind === "CustomResourceDefinition" ? `${metadata.name}.crd` : `${plan.name}.${kind.toLowerCase()}`}.yaml`;
  return {
    ...Object.fromEntries(bundleManifests(plan, version).map((each) => [pathOf(each), toYaml([each])])),
    "metadata/annotations.yaml": toYaml([{ annotations: Object.fromEntries(annotations) }]),
    "bundle.Dockerfile": [
      "FROM scratch",
      ...annotations.map(([key, value]) => `LABEL ${key}=${value}`),
      "COPY manifests /manifests/",
      "COPY metadata /metadata/\n",
    ].join("\n"),
  };
}

function serviceVersionOf(plan: Plan, version: string): Manifest {
  const { name, namespace, image } = plan;
  const fixed = plan.access.worker.find(
    (access) => access.namespace && access.namespace !== "*" && access.resource !== "events",
  );
  if (fixed) {
    throw new UsageError(
      `--olm cannot give a right to ${fixed.resource} in the namespace ${fixed.namespace} alone; ` +
        'leave out its namespace, or make it "*"',
    );
  }
  const versioned = `${name}.v${version}`;
  if (versioned.length > 63)
    throw new UsageError(
      `OLM puts "${versioned}" in a label, which holds 63 characters; give a shorter --name`,
    );
  const permissions = (access: Access[]): object[] =>
    access.length > 0 ? [{ serviceAccountName: name, rules: rulesOf(access) }] : [];
  const watchNamespace = fromField("WATCH_NAMESPACE", "metadata.annotations['olm.targetNamespaces']");
  return {
    apiVersion: "operators.coreos.com/v1alpha1",
    kind: "ClusterServiceVersion",
    metadata: {
      name: versioned,
      namespace,
      annotations: {
        containerImage: image,
        "operatorframework.io/suggested-namespace": namespace,
        "olm.skipRange": `<${version}`,
      },
    },
    spec: {
      displayName: name,
      description:
        `Runs ${plan.allFunctions.map((fn) => fn.name).join(", ")}.` +
        (plan.functions.length > 0 ? " Needs a Sluice forwarder and NATS." : ""),
      version,
      // OLM lets only an operator for all namespaces convert a CRD's versions.
      installModes: INSTALL_MODES.map((type) => ({
        type,
        supported: type === "AllNamespaces" || bundledConversions(plan).length === 0,
      })),
      ...describeKinds(plan),
      ...webhookDefinitions(plan),
      relatedImages: [{ name: "worker", image }],
      install: {
        strategy: "deployment",
        spec: {
          // OLM copies these to each target namespace, or makes a ClusterRole of them for all.
          permissions: permissions(plan.access.worker.filter((access) => !access.namespace)),
          clusterPermissions: permissions(plan.access.worker.filter((access) => access.namespace)),
          deployments: [{ name, label: labelsOf(plan), spec: deploymentOf(plan, { watchNamespace }).spec }],
        },
      },
    },
  };
}

/**
 * The custom kinds that the bundle brings, and those that the cluster must serve already. The others are
 * not listed as `required`: OLM would look for an operator that provides them, and a Route, for one, has none.
 */
function describeKinds(plan: Plan): object {
  const fns = plan.allFunctions;
  const resolve = resolverFor(fns);
  const kinds = distinctKinds(fns.flatMap((fn) => (isStandalone(fn) ? fn.for : declaredKinds(fn)))).filter(
    (kind) => resolve(kind).custom,
  );
  const crdNameOf = (kind: KindRef): string => `${resolve(kind).plural}.${groupOf(kind)}`;
  const versionsOf = (kind: KindRef): { name: string }[] =>
    (
      plan.definitions.find(({ metadata }) => metadata.name === crdNameOf(kind))?.spec as
        { versions: [] } | undefined
    )?.versions ?? [];
  const owned = kinds.flatMap((kind) =>
    versionsOf(kind).map(({ name: version }) => ({
      name: crdNameOf(kind),
      version,
      kind: kind.kind,
      displayName: kind.kind,
    })),
  );
  const nativeAPIs = kinds
    .filter((kind) => versionsOf(kind).length === 0)
    .map((kind) => ({ group: groupOf(kind), version: kind.apiVersion.split("/")[1], kind: kind.kind }));
  return { customresourcedefinitions: { owned }, ...(nativeAPIs.length > 0 && { nativeAPIs }) };
}
