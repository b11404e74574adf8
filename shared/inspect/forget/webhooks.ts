// Removes a function's webhook configurations, which would otherwise refuse every write that nobody answers for.
import { CONFIGURATIONS, labelsOf, STANDALONE_LABEL } from "../../admission/webhooks.js";
import { type KubeObject, refOf } from "../../api/objects.js";
import { selectorText } from "../../api/selector.js";
import type { KubeApi } from "../../ports/kube.js";
import { describeScope, type Scope } from "../../protocol/scope.js";

async function configurationsWith(api: KubeApi, labels: Record<string, string>): Promise<KubeObject[]> {
  const selector = selectorText(labels);
  const lists = Object.values(CONFIGURATIONS).map((kind) => api.list(kind, { namespace: "", selector }));
  return (await Promise.all(lists)).flat();
}

/** Whether `fn` is a function with only hooks. It has no subscription, so only its webhooks tell of it. */
export async function isStandaloneIn(api: KubeApi, fn: string, scope: Scope): Promise<boolean> {
  return (await configurationsWith(api, { ...labelsOf(fn, scope), ...STANDALONE_LABEL })).length > 0;
}

export async function forgetWebhooks(
  api: KubeApi,
  fn: string,
  scope: Scope,
  say: (line: string) => void,
): Promise<void> {
  const found = await configurationsWith(api, labelsOf(fn, scope));
  const names = [...new Set(found.map(({ metadata }) => metadata.name))];
  if (names.length > 1)
    throw new Error(
      `several installations have webhooks for ${fn} (${names.join(", ")}): use kubectl delete`,
    );
  if (names.length === 0) say(`${fn} has no webhooks in ${describeScope(scope)}.`);
  for (const configuration of found) {
    await api.delete(refOf(configuration), { uid: configuration.metadata.uid });
    say(`Deleted ${configuration.kind} ${configuration.metadata.name}.`);
  }
}
