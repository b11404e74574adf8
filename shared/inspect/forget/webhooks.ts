// Removes a function's webhook configurations, which would otherwise refuse every write that nobody answers for.
import { CONFIGURATIONS, labelsOf } from "../../admission/webhooks.js";
import { refOf } from "../../api/objects.js";
import { selectorText } from "../../api/selector.js";
import type { KubeApi } from "../../ports/kube.js";
import { describeScope, type Scope } from "../../protocol/scope.js";

export async function forgetWebhooks(
  api: KubeApi,
  fn: string,
  scope: Scope,
  say: (line: string) => void,
): Promise<void> {
  const selector = selectorText(labelsOf(fn, scope));
  const lists = Object.values(CONFIGURATIONS).map((kind) => api.list(kind, { namespace: "", selector }));
  const found = (await Promise.all(lists)).flat();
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
