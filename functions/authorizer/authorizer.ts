// The authorizer decides what each team's account may hold, by the team's RBAC.
//
//   planner.ts         reads what a team's workers ask for, and keeps a plan for it
//   plan/              makes that plan, from the kinds, namespaces and other teams' claims
//   access/            says what a team's members may watch, from access reviews
//   leader-loop.ts     puts the plan in force: records grants (grants.ts), starts feeds, and purges (purge.ts)
//   teams/             the teams file
//
// This file holds what all teams share.
import type { LoopContext } from "../../shared/loops/supervise.js";
import type { KubeApi } from "../../shared/ports/kube.js";
import type { ServiceAccount } from "../../shared/protocol/identity.js";
import type { Scope } from "../../shared/protocol/scope.js";
import type { Watches } from "../watch-forwarder/watch/watches.js";
import { allowAll, reviewedPolicy } from "./access/policy.js";
import { Rbac } from "./access/rbac.js";
import { Reviewer } from "./access/reviewer.js";
import { Verdicts } from "./access/verdicts.js";
import { Claims } from "./plan/claims.js";
import { Kinds } from "./plan/kinds.js";
import { NamespaceIndex } from "./plan/namespaces.js";
import type { PlanInputs } from "./plan/plan.js";
import { Planner } from "./planner.js";

/** Watching RBAC is optional, so a refusal is nothing to warn of, or to retry in a hurry. */
const RBAC_RETRY_MS = 30_000;

export class Authorizer {
  readonly claims: Claims;
  readonly #namespaces: NamespaceIndex;
  readonly #reviewer: Reviewer;
  #rbac: Rbac | undefined;

  constructor(
    private readonly api: KubeApi,
    private readonly watches: Watches,
    /** The forwarder's own scope. */
    private readonly scope: Scope,
    private readonly context: LoopContext,
  ) {
    this.claims = new Claims(context.clock);
    this.#namespaces = new NamespaceIndex(scope, { watches, signal: context.signal });
    this.#reviewer = new Reviewer(api, context.clock);
  }

  /** Starts the watches of RBAC, once. They say when a review is worth repeating. */
  watchRbac(): Rbac {
    if (this.#rbac) return this.#rbac;
    const { log, signal } = this.context;
    const watches = this.watches.with({ log: log.child({}, { level: "silent" }), maxDelayMs: RBAC_RETRY_MS });
    const rbac = new Rbac(this.scope.namespaces, { watches, signal });
    let { coverage } = rbac;
    rbac.on("change", () => {
      if (coverage === rbac.coverage) return;
      coverage = rbac.coverage;
      log.info(
        coverage === "full"
          ? "watching RBAC"
          : "not all of RBAC may be watched, so its changes can take 30 s to count",
      );
    });
    return (this.#rbac = rbac);
  }

  /** Without `members`, the team has the forwarder's own rights. */
  plannerFor(team: string, members: (() => ServiceAccount[]) | undefined, context: LoopContext): Planner {
    const { claims } = this;
    const namespaces = this.#namespaces;
    const rbac = members && this.watchRbac();
    const inputsFor = (changed: () => void): PlanInputs => {
      const own = { ...context, changed };
      for (const source of [namespaces, claims, rbac]) {
        source?.on("change", changed);
        context.signal.addEventListener("abort", () => source?.off("change", changed));
      }
      const policy = rbac
        ? reviewedPolicy(members, new Verdicts(members, this.#reviewer, rbac, own), rbac, namespaces)
        : allowAll;
      return { team, kinds: new Kinds(this.api, own), namespaces, policy, claims };
    };
    const unreported = (): string =>
      JSON.stringify([claims.version, members?.(), namespaces.trouble, rbac?.trouble, rbac?.coverage]);
    return new Planner(inputsFor, unreported, context);
  }
}
