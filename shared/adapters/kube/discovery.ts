// Finds how the API server serves a kind. A miss is never remembered, since a CRD can arrive at any moment.
import { KindMissingError } from "../../api/errors.js";
import { groupOf, type KindRef, type Resource } from "../../api/objects.js";
import { isBuiltInGroup } from "../../api/resources.js";
import { oneLine } from "../../util/terminal.js";
import { abortable } from "./exchange.js";
import { versionPath } from "./paths.js";
import type { Transport } from "./transport.js";

const REFRESH_AFTER_MS = 60_000;

interface Listed {
  name: string;
  kind: string;
  namespaced: boolean;
  shortNames?: string[];
  verbs?: string[];
}

/** What one apiVersion serves. */
interface Served {
  kinds: Map<string, Resource>;
  listed: Listed[];
  /** The subresources that can be patched, such as "deployments/scale". */
  patchable: Set<string>;
  /** If the apiVersion is not served, those of its group that are. */
  others: string[];
  at: number;
}

export class Discovery {
  readonly #known = new Map<string, Served>();
  readonly #pending = new Map<string, Promise<Served>>();

  constructor(private readonly transport: Transport) {}

  async resource(kind: KindRef, signal?: AbortSignal): Promise<Resource> {
    const known = this.#known.get(kind.apiVersion);
    const hit = known && performance.now() - known.at < REFRESH_AFTER_MS && known.kinds.get(kind.kind);
    if (hit) return hit;

    let pending = this.#pending.get(kind.apiVersion);
    if (!pending) {
      pending = this.#fetch(kind).finally(() => this.#pending.delete(kind.apiVersion));
      this.#pending.set(kind.apiVersion, pending);
    }
    const served = await abortable(pending, signal);
    const resource = served.kinds.get(kind.kind);
    if (resource) return resource;
    throw new KindMissingError(
      oneLine(`the API server does not serve ${kind.apiVersion} ${kind.kind}; ${hint(kind, served)}`),
    );
  }

  /** Before it says no it asks again, since a CRD can gain a subresource at any moment. */
  async canPatch(kind: KindRef, subresource: string, signal?: AbortSignal): Promise<boolean> {
    const name = `${(await this.resource(kind, signal)).plural}/${subresource}`;
    if (this.#known.get(kind.apiVersion)?.patchable.has(name)) return true;
    return (await abortable(this.#fetch(kind), signal)).patchable.has(name);
  }

  forget(kind: KindRef): void {
    this.#known.delete(kind.apiVersion);
  }

  async #fetch(kind: KindRef): Promise<Served> {
    const group = groupOf(kind);
    const version = await this.#read<{ resources?: Listed[] }>(kind, versionPath(kind));
    const all = version?.resources ?? [];
    const listed = all.filter(({ name }) => !name.includes("/"));
    const kinds = new Map<string, Resource>();
    for (const { kind, name, namespaced } of listed) {
      const statusSubresource = all.some((other) => other.name === `${name}/status`);
      kinds.set(kind, { plural: name, namespaced, statusSubresource, custom: !isBuiltInGroup(group) });
    }
    const siblings =
      version || !group
        ? undefined
        : await this.#read<{ versions?: { groupVersion: string }[] }>(kind, `/apis/${group}`);
    const others = (siblings?.versions ?? []).map(({ groupVersion }) => groupVersion);
    // A proxy hands the request to a Pod or a Node, which would not heed a dry run.
    const patchable = new Set(
      all.flatMap(({ name, verbs }) => (verbs?.includes("patch") && !name.endsWith("/proxy") ? name : [])),
    );
    const served = { kinds, listed, patchable, others, at: performance.now() };
    if (version) this.#known.set(kind.apiVersion, served);
    else this.forget(kind);
    return served;
  }

  async #read<T>({ apiVersion }: KindRef, path: string): Promise<T | undefined> {
    try {
      return await this.transport.json<T>({ action: `discover the kinds of ${apiVersion}`, path });
    } catch (error) {
      if (error instanceof KindMissingError) return undefined;
      throw error;
    }
  }
}

function hint(wanted: KindRef, { listed, others }: Served): string {
  const typed = String(wanted.kind).toLowerCase();
  const near = listed.find(({ kind, name, shortNames = [] }) =>
    [kind.toLowerCase(), name, ...shortNames].includes(typed),
  );
  if (near) return `did you mean ${near.kind}?`;
  if (others.length > 0) return `its group is served as ${others.join(", ")}`;
  return isBuiltInGroup(groupOf(wanted)) ? "check the apiVersion and kind" : "is its CRD installed?";
}
