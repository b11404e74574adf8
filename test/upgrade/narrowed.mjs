import { defineFunction } from "kube-sluice";

/** The release refuses a selector. So this checkout's forwarder has to widen and narrow what it sends, as workers roll. */
export function narrowedIfPossible(definition, narrowing) {
  try {
    return defineFunction({ ...definition, ...narrowing });
  } catch {
    return defineFunction(definition);
  }
}
