// All that is decided about a deployment, before it takes the form of plain manifests or of an OLM bundle.
import { isAbsolute } from "node:path";
import { clientConfigIn, crdOf, crdsOf } from "../../shared/api/crd.js";
import { UsageError } from "../../shared/api/errors.js";
import type { AnyFunction, StandaloneFunction } from "../../shared/api/function.js";
import { isDefinedKind } from "../../shared/api/kind.js";
import { kindId, type Manifest } from "../../shared/api/objects.js";
import type { ServiceAccount } from "../../shared/protocol/identity.js";
import type { Scope } from "../../shared/protocol/scope.js";
import { distinctKinds } from "../../shared/protocol/subscription.js";
import type { LoadedFunction } from "../../shared/loader/load.js";
import {
  type Access,
  accessTo,
  forwarderAccess,
  mentionedKinds,
  resolverFor,
  workerAccess,
} from "./rights.js";

export const PLATFORM = {
  namespace: "sluice",
  forwarder: "sluice/forwarder",
  natsUrl: "nats://nats.sluice.svc:4222",
  natsSecret: "sluice-nats",
  natsAccount: "default",
};

export interface Settings {
  /** As the image holds them. */
  files: string[];
  /** Defaults to the first function's. */
  name?: string | undefined;
  namespace: string;
  image: string;
  scope: Scope;
  /** With KEDA, the most. */
  replicas?: number | undefined;
  /** "own" are the kinds that a function is for or owns. */
  crds: "own" | "all" | "none";
  forwarder: ServiceAccount;
  nats: {
    /** A team's workers need none, as they ask the platform. */
    url?: string | undefined;
    /** The login is a key in this Secret, or the Pod's own token as a member of this team, or neither. */
    secret?: string | undefined;
    team?: string | undefined;
    account: string;
    monitor: string;
  };
  /** Where the Pods serve their webhooks. */
  webhookPort?: number | undefined;
  /** Further variables of the workers. */
  env: Record<string, string>;
  /** Further labels of the objects for Prometheus and Grafana. */
  monitoringLabels: Record<string, string>;
}

export interface Plan extends Settings {
  name: string;
  /** Those that reconcile. Without one, the worker needs no NATS. */
  functions: LoadedFunction[];
  /** Those, and the functions that have only hooks. */
  allFunctions: AnyFunction[];
  definitions: Manifest[];
  access: { worker: Access[]; forwarder: Access[] };
  /** What the worker's container has beyond the usual, in the Deployment alone. */
  container: { env: object[]; ports: object[] };
  /** The fewest replicas that KEDA may leave. */
  minReplicas: number;
  minReadySeconds?: number | undefined;
  /** What the user must check, a line each. */
  warnings: string[];
}

export function planOf(
  functions: LoadedFunction[],
  settings: Settings,
  standalone: StandaloneFunction[] = [],
): Plan {
  const fns = functions.map(({ fn }) => fn);
  const allFunctions = [...fns, ...standalone];
  const { name = allFunctions[0]!.name, namespace } = settings;
  if (name === "default")
    throw new UsageError('a worker named "default" would give its rights to every Pod beside it; set --name');
  if (`${namespace}/${name}` === PLATFORM.forwarder)
    throw new UsageError(`a worker named ${PLATFORM.forwarder} would replace the forwarder; set --name`);
  const resolve = resolverFor(allFunctions);
  const own = fns.flatMap((fn) => [fn.for, ...fn.owns]).filter(isDefinedKind);
  const isOwn = ({ metadata }: Manifest): boolean =>
    own.some((kind) => !kind.external && crdOf(kind).metadata.name === metadata.name);
  const all = settings.crds === "none" ? [] : crdsOf(allFunctions);
  // A CRD with conversions names the Service of its own workers, which is not known here.
  const definitions = all.filter((crd) => isOwn(crd) || (settings.crds === "all" && !clientConfigIn(crd)));
  const guessed = distinctKinds(allFunctions.flatMap(mentionedKinds)).filter((kind) => resolve(kind).guessed);
  return {
    ...settings,
    name,
    functions,
    allFunctions,
    definitions,
    access: {
      worker: [
        ...fns.flatMap((fn) => workerAccess(fn, resolve)),
        // A hook is sent its object, so it needs no right to its own kinds.
        ...standalone
          .flatMap((fn) => fn.rights)
          .map(({ kind, verbs, ...limits }) => accessTo(resolve, kind, verbs, limits)),
      ],
      forwarder: fns.flatMap((fn) => forwarderAccess(fn, resolve, settings.scope)),
    },
    container: { env: [], ports: [] },
    minReplicas: 0,
    warnings: [
      ...guessed.map(
        (kind) =>
          `${kindId(kind)} is not a known kind, so its RBAC assumes a namespaced "${resolve(kind).plural}"; ` +
          "to be sure, take the kind from `sluice types`, or use defineKind with external: true, plural and scope",
      ),
      ...all
        .filter((crd) => !definitions.includes(crd))
        .map((crd) => {
          const { name } = crd.metadata;
          if (clientConfigIn(crd))
            return `the CRD ${name} is left out, as these workers do not serve its conversions; it comes with the function that is for the kind, or owns it`;
          const use = crdsOf(fns).some(({ metadata }) => metadata.name === name)
            ? "is only watched"
            : "only has hooks here";
          return `the CRD ${name} is left out, as it ${use}; --crds all adds it`;
        }),
      ...settings.files
        .filter((file) => isAbsolute(file) || file.startsWith("../"))
        .map(
          (file) =>
            `the image must hold ${file} at that very path; name files from the image's working directory`,
        ),
    ],
  };
}

/**
 * Soft ownership is chosen in a call, so no declaration shows it, and the missing right would show only when an owner
 * is deleted. The text of the files is a hint that is good enough to warn by, but not to give a right by.
 */
export function softWarnings({ access }: Plan, texts: string[]): string[] {
  const isSoft = texts.some((text) => /\bowner:\s*["']soft["']/.test(text));
  if (!isSoft || access.worker.some(({ verbs }) => verbs.includes("delete"))) return [];
  return [
    'soft-owned children could never be deleted; add rights: [{ kind, verbs: ["delete"] }] for their kinds',
  ];
}

export function labelsOf({ name }: Plan): Record<string, string> {
  return { "app.kubernetes.io/name": name, "app.kubernetes.io/part-of": "sluice" };
}
