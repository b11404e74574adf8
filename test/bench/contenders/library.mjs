// What the informer contenders take from client-node: its informers, and its API classes for writing.
import console from "node:console";
import { setTimeout } from "node:timers";
import {
  CoreV1Api,
  CustomObjectsApi,
  KubeConfig,
  makeInformer,
  PatchStrategy,
  setHeaderOptions,
} from "@kubernetes/client-node";
import { agent, NOTES, send } from "./writes.mjs";

const config = new KubeConfig();
config.loadFromDefault();

export const keyOf = ({ namespace, name }) => `${namespace}/${name}`;
const versionOf = (object) => Number(object.metadata.resourceVersion);

/** Writes through the library's API classes, with one keep-alive agent in place of its agent for each call. */
export function libraryApply() {
  const writer = new KubeConfig();
  writer.loadFromDefault();
  writer.createAgent = () => agent;
  const [core, custom] = [writer.makeApiClient(CoreV1Api), writer.makeApiClient(CustomObjectsApi)];
  const options = setHeaderOptions("Content-Type", PatchStrategy.ServerSideApply);
  const [, , group, version, plural] = NOTES.split("/");
  return (_, body) => {
    const request = {
      name: body.metadata.name,
      namespace: body.metadata.namespace,
      body,
      fieldManager: "note",
      force: true,
    };
    return body.kind === "ConfigMap"
      ? core.patchNamespacedConfigMap(request, options)
      : custom.patchNamespacedCustomObjectStatus({ ...request, group, version, plural }, options);
  };
}

/** An informer's cache, overlaid with the writes that its watch has not brought back yet. */
export function cache(path, onChange, labelSelector) {
  const query = labelSelector ? `?labelSelector=${encodeURIComponent(labelSelector)}` : "";
  const informer = makeInformer(config, path, () => send("GET", path + query), labelSelector);
  const written = new Map();
  let seen = 0;
  informer.on("change", (object) => {
    delete object.metadata.managedFields;
    seen = Math.max(seen, versionOf(object));
    const key = keyOf(object.metadata);
    if (written.has(key) && versionOf(written.get(key)) <= seen) written.delete(key);
    onChange(object);
  });
  informer.on("error", (error) => {
    console.error(error);
    setTimeout(() => informer.start(), 1000);
  });
  return {
    start: () => informer.start(),
    list: () => informer.list(),
    get: (key) => written.get(key) ?? informer.get(...key.split("/").reverse()),
    wrote: (object) => versionOf(object) > seen && written.set(keyOf(object.metadata), object),
  };
}
