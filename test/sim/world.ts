// One simulated cluster: an API server, a NATS account, two forwarders and three workers, and the workload's users.
import { VirtualClock, VirtualTime } from "../../shared/adapters/memory/clock.js";
import { MemoryCluster, type StoredWrite } from "../../shared/adapters/memory/kube/cluster.js";
import { MemoryNats } from "../../shared/adapters/memory/nats/server.js";
import { refOf } from "../../shared/api/objects.js";
import { parseSubject, streamOf, subjects } from "../../shared/protocol/subjects.js";
import type { Violation } from "../workload/converged.js";
import type { Pacing } from "../workload/function.js";
import { ConfigMap, FUNCTION, keyOf, NAMESPACES, Secret, Widget } from "../workload/objects.js";
import { type Random, seeded } from "../workload/random.js";
import { type Surroundings, Users } from "../workload/users.js";
import { Checker } from "./checker.js";
import type { BrokenKind } from "./outside-faults.js";
import { Process } from "./process.js";
import { Trace } from "./trace.js";

const RBAC = "rbac.authorization.k8s.io";

/** Most worlds have neither: a short interval hides a lost change, and a limit leaves fewer races. */
const PACINGS: Pacing[] = [
  ...[{}, {}, {}, {}],
  { every: 20_000, backoff: { first: "100ms", max: "5s" } },
  { every: 10 * 3_600_000, runsPerSecond: 4 },
];

/** The member of the team that has the rights in a namespace. */
const memberFor = (namespace: string) => (namespace === "lent" ? "borrower" : "shop");

const bindingIn = (namespace: string) => ({
  apiVersion: `${RBAC}/v1`,
  kind: "RoleBinding",
  metadata: { name: "shop", namespace },
  roleRef: { apiGroup: RBAC, kind: "ClusterRole", name: "shop" },
  subjects: [{ kind: "ServiceAccount", namespace: "home", name: memberFor(namespace) }],
});

export class World {
  readonly time = new VirtualTime();
  readonly trace = new Trace(this.time);
  readonly random: Random;
  readonly pacing: Pacing;
  /** The revisions whose `owns` and `watches` have filters. */
  readonly narrowed: string[];
  /** The servers' clock, and the users'. */
  readonly clock: VirtualClock;
  readonly cluster: MemoryCluster;
  readonly nats: MemoryNats;
  readonly checker = new Checker(this);
  readonly around: Surroundings;
  readonly users: Users;
  readonly workers: Process[] = [];
  readonly forwarders: Process[] = [];
  /** Resolves at the first violation. */
  readonly violated: Promise<Violation>;
  violate!: (violation: Violation) => void;
  /** The revision that new workers run. */
  revision = "1";
  isApiDown = false;
  brokenKind: BrokenKind | undefined;
  #sender: Process | undefined;
  /** The team's ServiceAccounts, by name. */
  readonly members = new Set(["borrower", "shop"]);
  #allowed = new Set<string>();
  #processes = 0;

  constructor(seed: string) {
    this.random = seeded(seed);
    this.pacing = seeded(`${seed} pacing`).pick(PACINGS);
    this.narrowed = seeded(`${seed} filters`).pick([[], ["1", "2", "3"], ["1", "3"]]);
    this.clock = new VirtualClock(this.time, this.random.next);
    this.violated = new Promise((resolve) => (this.violate = resolve));
    this.cluster = new MemoryCluster(this.clock, {
      authorize: (user, { namespace }) =>
        this.#allowed.has(namespace) && user.endsWith(`:${memberFor(namespace)}`),
      history: 500,
    });
    this.cluster.onWrite = (write) => this.#stored(write);
    this.nats = new MemoryNats(this.clock);
    const publish = this.nats.publish.bind(this.nats);
    this.nats.publish = (subject, text, options) => {
      const replaced = this.nats.stream(streamOf(subject)).matching(subject)[0];
      const seq = publish(subject, text, options);
      if (seq) this.#published(subject, text, replaced);
      return seq;
    };
    this.around = { api: this.cluster, clock: this.clock, random: this.random, writes: this.checker.writes };
    this.users = new Users(this.around, { widgets: 10, everyMs: 400 });
  }

  /** The workload's objects. */
  get objects(): any[] {
    return [Widget, ConfigMap, Secret]
      .flatMap((kind) => this.cluster.objects(kind))
      .filter(({ metadata }) => NAMESPACES.includes(metadata.namespace!));
  }

  /** Whether the team's RBAC covers a namespace. */
  isAllowed(namespace: string): boolean {
    return this.#allowed.has(namespace) && this.members.has(memberFor(namespace));
  }

  async setAllowed(namespace: string, isAllowed: boolean): Promise<void> {
    if (isAllowed) await this.cluster.apply(bindingIn(namespace), { manager: "admin" });
    else await this.cluster.delete(refOf(bindingIn(namespace)), {});
  }

  /** Call it when RoleBindings may have changed. */
  readRbac(): void {
    this.#allowed = new Set(this.cluster.objects(bindingIn("")).map(({ metadata }) => metadata.namespace!));
  }

  /** A process that has yet to be started. */
  newProcess(role: Process["role"]): Process {
    return new Process(this, role, `${role}-${++this.#processes}`);
  }

  /** Starts a process in place of `old`, or one more. */
  start(role: Process["role"], old?: Process): Process {
    const group = role === "worker" ? this.workers : this.forwarders;
    const process =
      role === "worker" ? this.newProcess(role).startWorker() : this.newProcess(role).startForwarder();
    group[old ? group.indexOf(old) : group.length] = process;
    return process;
  }

  /** Runs a server's side of a message from `sender`. */
  as<T>(sender: Process, serve: () => T): T {
    this.#sender = sender;
    try {
      return serve();
    } finally {
      this.#sender = undefined;
    }
  }

  logged(process: Process, line: string): void {
    const { level, msg, object, function: fn, team, ms, ...fields } = JSON.parse(line);
    const key = object?.split("/").at(-1);
    const details = Object.keys(fields).length > 0 ? ` ${JSON.stringify(fields)}` : "";
    this.trace.add(process.name, `logs: ${key ? `${key}: ` : ""}${msg}${details}`, key);
    this.checker.logged(process, key, msg, line);
  }

  #stored({ before, after, manager, subresource }: StoredWrite): void {
    const { kind, metadata, spec, status, data }: any = after ?? before;
    if (kind === "RoleBinding") return this.readRbac();
    if (kind === "Event") return;
    const { name, uid, resourceVersion, deletionTimestamp, annotations, labels } = metadata;
    const verb = !after ? "deletes" : !before ? "creates" : deletionTimestamp ? "writes the dying" : "writes";
    const { conditions, ...fields } = status ?? {};
    const content = subresource
      ? fields
      : (spec ?? { ...labels, by: annotations?.by, serial: annotations?.serial, text: data?.text });
    const what = `${verb} ${subresource ? "the status of " : ""}${name} (${uid.slice(0, 4)} @${resourceVersion})`;
    this.trace.add(
      this.#sender?.name ?? (manager || "someone"),
      after ? `${what} ${JSON.stringify(content)}` : what,
      keyOf(name),
    );
    if (NAMESPACES.includes(metadata.namespace)) this.checker.stored(this.#sender, before, after);
  }

  #published(subject: string, text: string, replaced): void {
    const who = this.#sender?.name ?? "someone";
    const stream = streamOf(subject);
    if (stream === "EVENTS") {
      const {
        type,
        via,
        object: { metadata },
      } = JSON.parse(text);
      this.trace.add(
        who,
        `publishes ${type} of ${metadata.name} @${metadata.resourceVersion}, by ${via}`,
        keyOf(metadata.name),
      );
    } else if (stream === "WORK" || stream === "TIMERS") {
      const { key, trigger, afterMs } = JSON.parse(text);
      const cause = trigger?.source ? `${trigger.source.name} (${trigger.role})` : trigger?.why;
      this.trace.add(
        who,
        trigger ? `queues ${key.name} for ${cause}` : `sets the timer of ${key.name} to ${afterMs}`,
        key.name,
      );
    } else if (subject.startsWith("leases.key.") && !parseSubject.isAside(subject)) {
      this.checker.leaseWritten(this.#sender!, parseSubject.key(subject).name, text, replaced);
    } else if (subject === subjects.rate(FUNCTION) && !replaced) {
      this.checker.bookingsLost();
    }
    this.checker.published(this.#sender, subject, text);
  }
}
