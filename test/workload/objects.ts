// The objects of the workload that the simulation and the soak share. A Widget's children, and all else that concerns
// it alone, have names that start with its own and a dash.
export const Widget = { apiVersion: "test.example.com/v1", kind: "Widget" };
export const ConfigMap = { apiVersion: "v1", kind: "ConfigMap" };
export const Secret = { apiVersion: "v1", kind: "Secret" };

export const FUNCTION = "shop";
export const FINALIZER = `kube-sluice.dev/${FUNCTION}`;
/** Stands for the finalizer of `kubectl delete --cascade=orphan`. */
export const ORPHANING = "example.com/orphan";

/** Widgets live in "home" and "lent", and their soft-owned children in "away". The grant of "lent" comes and goes. */
export const NAMESPACES = ["home", "lent", "away"];
/** The children that a Widget can ask for. */
export const PARTS = ["hard", "hard2", "soft", "soft2", "secret"];
/** Every Widget has an entry in this ConfigMap, which has no owner. */
export const INDEX = { name: "index", namespace: "away" };
/** Another controller's ConfigMap, which some Widgets try to take. */
export const TAKEN = { name: "taken", namespace: "away" };
/** The Widget whose every run fails. */
export const POISON = "poison";
/** How every password starts, in base64. */
export const PASSWORD_PREFIX = btoa("hunter");

export const isSoft = (part: string) => !part.startsWith("hard");
export const keyOf = (name: string) => name.split("-")[0]!;
export const homeOf = (key: string) => (key.startsWith("lent") ? "lent" : "home");

export function childRef(key: string, part: string) {
  const kind = part === "secret" ? Secret : ConfigMap;
  return { ...kind, name: `${key}-${part}`, namespace: isSoft(part) ? "away" : homeOf(key) };
}

/** What the function writes on each child. A backup tool, or a user who copies the child, changes `by`. */
export interface Stamp {
  by: "function" | "restore" | "copy";
  owner: string;
  part: string;
  serial: string;
}

export const stampOf = ({ metadata }): Stamp | undefined =>
  metadata.annotations?.part && metadata.annotations;

/** The part of a Widget's status that comes from the ConfigMaps labelled for it. */
export const summaryOf = (notes) =>
  notes
    .map(({ metadata, data }) => `${metadata.name}=${data.text}`)
    .sort()
    .join();

/** A spec that needs one short run. */
export const PLAIN = {
  parts: ["hard", "soft"],
  input: "",
  items: [],
  ticks: 0,
  failures: 0,
  take: false,
  hold: false,
  receipt: false,
  pods: false,
};
