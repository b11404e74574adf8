// What hooks and conversions add to a deployment: a port, a Service, a replica that never leaves, and rights by name.
import { hash } from "node:crypto";
import {
  configurationName,
  pathOf,
  POD_PORT,
  probeName,
  roleName,
  RUNS_THE_WORKER,
  secretName,
  SERVICE_PORT,
  serviceName,
  subjectOf,
  targetOf,
} from "../../shared/admission/webhooks.js";
import { hasAdmission, type Hook, hookedKinds, HOOKS } from "../../shared/api/admission.js";
import { CONVERSION_PATH, convertedKinds } from "../../shared/api/conversion.js";
import { crdName, withClientConfig } from "../../shared/api/crd.js";
import { UsageError } from "../../shared/api/errors.js";
import type { AnyFunction } from "../../shared/api/function.js";
import { kindId, type Manifest } from "../../shared/api/objects.js";
import { compileSelector, matchExpressions } from "../../shared/api/selector.js";
import { labelsOf, type Plan } from "./plan.js";
import { rolesOf } from "./rbac.js";
import { type Access, resolverFor } from "./rights.js";
import { variable, workerLabels } from "./workload.js";

const OLM_CERT_DIR = "/tmp/k8s-webhook-server/serving-certs";
const ADJECTIVES = { mutate: "Mutating", validate: "Validating" };

/** An apply is authorized by name even when it creates. */
const APPLY = ["get", "create", "patch"];
/** A new hook is registered a moment after its Pod is ready, and the rollout should not be over before that. */
const REGISTER_SECONDS = 5;

const hooked = (plan: Plan): AnyFunction[] => plan.allFunctions.filter(hasAdmission);

/** The names of the CRDs whose versions the workers convert. */
const converted = (plan: Plan): string[] => convertedKinds(plan.allFunctions).map(crdName);

const hasWebhooks = (plan: Plan): boolean => hooked(plan).length + converted(plan).length > 0;

function serving(plan: Plan, env: Record<string, string>, access: Access[]): Plan {
  if (!hasWebhooks(plan)) return plan;
  // What a worker would refuse at its start is refused now.
  for (const selector of hooked(plan).flatMap((fn) => [plan.scope.selector ?? "", fn.selector]))
    matchExpressions(selector);
  const { webhookPort = POD_PORT } = plan;
  if (webhookPort !== POD_PORT) env = { ...env, WEBHOOK_ADDRESS: `:${webhookPort}` };
  return {
    ...plan,
    minReplicas: Math.max(1, plan.minReplicas),
    access: { ...plan.access, worker: [...plan.access.worker, ...access] },
    container: {
      env: [...plan.container.env, ...Object.entries(env).map(([name, value]) => variable(name, value))],
      ports: [...plan.container.ports, { name: "webhook", containerPort: webhookPort }],
    },
  };
}

/** The workers make their own certificate, and register themselves. */
export function withAdmission(plan: Plan): Plan {
  const { namespace } = plan;
  const service = { namespace, name: serviceName(plan.name) };
  const secret = {
    group: "",
    resource: "secrets",
    verbs: APPLY,
    names: [secretName(service.name)],
    namespace,
  };
  const crds = converted(plan).map((name) => ({
    group: "apiextensions.k8s.io",
    resource: "customresourcedefinitions",
    verbs: ["get", "patch"],
    names: [name],
    namespace: "*",
  }));
  // The workers add the caBundle, which a later apply leaves alone.
  const definitions = plan.definitions.map((crd) =>
    converted(plan).includes(crd.metadata.name)
      ? withClientConfig(crd, targetOf({ service }, CONVERSION_PATH))
      : crd,
  );
  const minReadySeconds = hooked(plan).length > 0 ? REGISTER_SECONDS : undefined;
  return serving({ ...plan, definitions, minReadySeconds }, { WEBHOOK_SERVICE: service.name }, [
    ...crds,
    secret,
  ]);
}

/**
 * The rights to register hooks. They have roles of their own, which the manifests of a release with no hooks do not
 * overwrite, so that its workers can remove the webhooks.
 */
export function hookRoles(plan: Plan): Manifest[] {
  if (hooked(plan).length === 0) return [];
  const { namespace } = plan;
  const service = { namespace, name: serviceName(plan.name) };
  const configuration = (hook: Hook, name: string, verbs: string[]): Access => ({
    group: "admissionregistration.k8s.io",
    resource: `${ADJECTIVES[hook].toLowerCase()}webhookconfigurations`,
    verbs: [...verbs, "delete"],
    names: [name],
    namespace: "*",
  });
  const [role, probe] = [roleName(service), probeName(service)];
  return rolesOf(plan, role, { namespace, name: plan.name }, [
    ...hooked(plan).flatMap((fn) =>
      // For a hook that it lacks, a worker only clears up after another release.
      HOOKS.map((hook) =>
        configuration(hook, configurationName(fn.name, plan.scope, { service }), fn[hook] ? APPLY : ["get"]),
      ),
    ),
    configuration("validate", probe, ["create", "patch"]),
    { group: "", resource: "configmaps", verbs: ["create", "patch"], names: [probe], namespace },
    { group: "discovery.k8s.io", resource: "endpointslices", verbs: ["list"], namespace },
    {
      group: "rbac.authorization.k8s.io",
      resource: "clusterroles",
      verbs: ["get"],
      names: [role],
      namespace: "*",
    },
  ]);
}

export function webhookServices(plan: Plan): Manifest[] {
  if (!hasWebhooks(plan)) return [];
  const metadata = { name: serviceName(plan.name), namespace: plan.namespace, labels: labelsOf(plan) };
  const ports = [{ name: "https", port: SERVICE_PORT, targetPort: "webhook" }];
  return [{ apiVersion: "v1", kind: "Service", metadata, spec: { selector: workerLabels(plan), ports } }];
}

/** OLM makes the Service, the certificate and the configurations, so the workers need no further rights. */
export function withOlmAdmission(plan: Plan): Plan {
  if (plan.scope.selector && hooked(plan).length > 0)
    throw new UsageError(
      "--olm cannot narrow admission by WATCH_NAMESPACE_SELECTOR; give the OperatorGroup that selector",
    );
  // Those of the Pods, of the Deployment, and of the endpoints of OLM's Service.
  const ownLabels = [workerLabels(plan), labelsOf(plan), {}];
  for (const fn of hooked(plan)) {
    const needed = hookedKinds(fn)
      .map(kindId)
      .find((id) => RUNS_THE_WORKER.includes(id));
    if (needed && fn.failurePolicy !== "Ignore" && ownLabels.some(compileSelector(fn.selector)))
      throw new UsageError(
        `with --olm, the hooks of ${fn.name} would keep out their own worker's ${needed} while it is down; ` +
          'give it a selector that asks for a label of your own, or failurePolicy: "Ignore"',
      );
  }
  // OLM mounts a certificate only for a webhook that the bundle declares.
  if (hooked(plan).length === 0 && converted(plan).length > bundledConversions(plan).length)
    throw new UsageError(
      "--olm cannot serve the conversions of a CRD that the bundle lacks; leave out --crds none",
    );
  return serving(plan, { WEBHOOK_REGISTRATION: "off", WEBHOOK_CERT_DIR: OLM_CERT_DIR }, []);
}

/** OLM sets up conversion only for the CRDs that a bundle owns. */
export function bundledConversions(plan: Plan): string[] {
  return converted(plan).filter((name) => plan.definitions.some(({ metadata }) => metadata.name === name));
}

/** A part of a ClusterServiceVersion's spec. */
export function webhookDefinitions(plan: Plan): object {
  const resolve = resolverFor(plan.allFunctions);
  const worker = {
    deploymentName: plan.name,
    containerPort: SERVICE_PORT,
    targetPort: plan.webhookPort ?? POD_PORT,
  };
  const webhookdefinitions: object[] = hooked(plan).flatMap((fn) =>
    HOOKS.filter((hook) => fn[hook]).map((hook) => ({
      type: `${ADJECTIVES[hook]}AdmissionWebhook`,
      // OLM also puts this in a label, which holds 63 characters.
      generateName: `${hook}.${fn.name.length > 47 ? hash("sha256", fn.name).slice(0, 20) : fn.name}.sluice`,
      ...worker,
      webhookPath: pathOf(fn.name, hook),
      ...subjectOf(fn, hook, hookedKinds(fn), resolve),
    })),
  );
  const conversionCRDs = bundledConversions(plan);
  if (conversionCRDs.length > 0) {
    webhookdefinitions.push({
      type: "ConversionWebhook",
      generateName: "convert.sluice",
      ...worker,
      webhookPath: CONVERSION_PATH,
      admissionReviewVersions: ["v1"],
      sideEffects: "None",
      conversionCRDs,
    });
  }
  return webhookdefinitions.length > 0 ? { webhookdefinitions } : {};
}
