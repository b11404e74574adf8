// Watches RBAC, where the forwarder may, to know which reviews are worth making and when. It decides nothing:
// only a review grants.
import { EventEmitter } from "node:events";
import type { KubeObject } from "../../../shared/api/objects.js";
import { type ServiceAccount, identityOf } from "../../../shared/protocol/identity.js";
import { Informer } from "../informer.js";
import type { Watches } from "../../watch-forwarder/watch/watches.js";

/** A role or a binding. */
interface Rule {
  /** "" at cluster scope. */
  namespace: string;
  /** The role that it is, or that it binds. */
  role: string;
  /** The users and groups that it binds; undefined for a role. */
  subjects?: string[];
}

function ruleOf(object: KubeObject): Rule {
  const { namespace = "", name } = object.metadata;
  const roleId = (role: { kind: string; name: string }): string =>
    `${role.kind === "Role" ? namespace : ""}/${role.name}`;
  if (!object.roleRef) return { namespace, role: roleId({ kind: object.kind, name }) };
  const subjects = ((object.subjects ?? []) as { kind: string; name: string; namespace?: string }[]).map(
    (subject) =>
      subject.kind === "ServiceAccount"
        ? identityOf({ namespace: subject.namespace || namespace, name: subject.name }).user
        : subject.name,
  );
  return { namespace, role: roleId(object.roleRef as { kind: string; name: string }), subjects };
}

/** Is told of each namespace where an account's rights may have changed; "" means anywhere. */
type Follower = (account: ServiceAccount, namespace: string) => void;

export class Rbac extends EventEmitter<{ change: [] }> {
  readonly #roleBindings: Informer<Rule>[];
  readonly #all: Informer<Rule>[];
  /** By user or group. */
  #bindings: Map<string, Rule[]> | undefined;
  readonly #followers = new Map<Follower, () => ServiceAccount[]>();

  /** `namespaces` is the forwarder's list, if it has one. */
  constructor(namespaces: readonly string[] | undefined, source: { watches: Watches; signal: AbortSignal }) {
    super();
    const informer = (kind: string, namespace: string): Informer<Rule> =>
      new Informer({ apiVersion: "rbac.authorization.k8s.io/v1", kind }, namespace, source, ruleOf, (rules) =>
        this.#changed(rules),
      );
    this.#roleBindings = (namespaces ?? ["*"]).map((namespace) => informer("RoleBinding", namespace));
    const roles = (namespaces ?? ["*"]).map((namespace) => informer("Role", namespace));
    this.#all = [
      ...this.#roleBindings,
      ...roles,
      informer("ClusterRoleBinding", ""),
      informer("ClusterRole", ""),
    ];
  }

  /** "full" if every change of RBAC is seen as it happens, and "partial" if some are not. */
  get coverage(): "unknown" | "full" | "partial" {
    if (this.#all.some(({ state }) => state === "unknown")) return "unknown";
    return this.#all.every(({ isCurrent }) => isCurrent) ? "full" : "partial";
  }

  /** Why `coverage` is unknown. */
  get trouble(): string | undefined {
    return this.#all.find(({ state }) => state === "unknown")?.trouble;
  }

  /** The namespaces where a RoleBinding names the account, or undefined if RoleBindings cannot all be seen. */
  boundIn(account: ServiceAccount): Set<string> | undefined {
    if (this.#roleBindings.some(({ state }) => state !== "known")) return undefined;
    return new Set(this.#bindingsOf(account).flatMap(({ namespace }) => namespace || []));
  }

  follow(accounts: () => ServiceAccount[], signal: AbortSignal, listener: Follower): void {
    this.#followers.set(listener, accounts);
    signal.addEventListener("abort", () => this.#followers.delete(listener));
  }

  #bindingsOf(account: ServiceAccount): Rule[] {
    if (!this.#bindings) {
      this.#bindings = new Map();
      for (const rule of this.#all.flatMap((informer) => informer.values())) {
        for (const subject of rule.subjects ?? []) {
          const rules = this.#bindings.get(subject) ?? [];
          this.#bindings.set(subject, rules);
          rules.push(rule);
        }
      }
    }
    return namesOf(account).flatMap((name) => this.#bindings?.get(name) ?? []);
  }

  #changed(rules: Rule[]): void {
    if (rules.some(({ subjects }) => subjects)) this.#bindings = undefined;
    if (rules.length === 0) this.emit("change");
    if (this.coverage === "unknown") return;
    const followed = [...this.#followers].flatMap(([listener, accounts]) =>
      accounts().map((account) => ({ listener, account })),
    );
    for (const { listener, account } of followed) {
      for (const rule of rules) {
        const bindings = rule.subjects
          ? [rule].filter(({ subjects }) => namesOf(account).some((name) => subjects?.includes(name)))
          : this.#bindingsOf(account).filter(({ role }) => role === rule.role);
        for (const { namespace } of bindings) listener(account, namespace);
      }
    }
  }
}

function namesOf(account: ServiceAccount): string[] {
  const { user, groups } = identityOf(account);
  return [user, ...groups];
}
