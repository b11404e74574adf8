// Which objects a recording takes, and for which of them the forwarders' grants vouch that none is missing.
import { kindId, type KindRef } from "../../shared/api/objects.js";
import type { GrantsRecord } from "../../shared/records/control.js";
import type { Covered } from "../../shared/replay/capture/records.js";
import { GrantTable } from "../../shared/protocol/grants.js";
import { namesKind } from "../../shared/api/kind-names.js";

/** By kind. */
export type Coverage = Map<string, Pick<Covered, "kind" | "namespaces">>;

export function covers(coverage: Coverage, kind: KindRef, namespace = ""): boolean {
  const namespaces = coverage.get(kindId(kind))?.namespaces ?? [];
  return namespaces === "all" || namespaces.includes(namespace);
}

export class Selection {
  constructor(
    readonly namespaces: string[] | undefined,
    readonly kinds: string[] | undefined,
  ) {}

  has(kind: KindRef, namespace = ""): boolean {
    return (
      (namespace === "" || (this.namespaces?.includes(namespace) ?? true)) &&
      (this.kinds?.some((name) => namesKind(name, kind)) ?? true)
    );
  }

  /** The namespaces that were asked for, and in which no kind is covered. */
  uncovered(coverage: Coverage): string[] {
    const kinds = [...coverage.values()].map(({ kind }) => kind);
    return (this.namespaces ?? []).filter((name) => !kinds.some((kind) => covers(coverage, kind, name)));
  }

  coverage(records: GrantsRecord[]): Coverage {
    const table = new GrantTable(records.map(({ grants }) => grants));
    const grants = table.lists.flat();
    const coverage: Coverage = new Map();
    for (const [id, kind] of new Map(grants.map(({ kind }) => [kindId(kind), kind]))) {
      if (!this.has(kind)) continue;
      const named = grants.filter((grant) => kindId(grant.kind) === id).flatMap((grant) => grant.namespaces);
      const asked = [...new Set(this.namespaces ? ["", ...this.namespaces] : named)].sort();
      const synced = asked.filter((name) => table.isSynced(kind, name));
      // A record cannot say "all but these", so a "*" with exceptions vouches only for what is named.
      const isAll = synced.includes("*") && synced.length === asked.length;
      const namespaces = isAll ? "all" : synced.filter((name) => name !== "*");
      if (namespaces.length > 0)
        coverage.set(id, { kind: { apiVersion: kind.apiVersion, kind: kind.kind }, namespaces });
    }
    return coverage;
  }
}
