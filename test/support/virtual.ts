// A whole Sluice for one test of timing: the real `runWorker` and `runForwarder`, in this process, on virtual time and
// the memory adapters. A test goes the same way every time, so its bounds and its negatives are exact.
import { setMaxListeners } from "node:events";
import { runForwarder, type ForwardOptions } from "../../functions/forward.js";
import { VirtualClock, VirtualTime } from "../../shared/adapters/memory/clock.js";
import { MemoryCluster } from "../../shared/adapters/memory/kube/cluster.js";
import { MemoryBus } from "../../shared/adapters/memory/nats/bus.js";
import { MemoryNats } from "../../shared/adapters/memory/nats/server.js";
import { defineFunction } from "../../shared/api/function.js";
import { refOf } from "../../shared/api/objects.js";
import type { Scope } from "../../shared/protocol/scope.js";
import { streamOf } from "../../shared/protocol/subjects.js";
import { subscriptionOf } from "../../shared/protocol/subscription.js";
import { runWorker } from "../../shared/worker/worker.js";
import { seeded } from "../workload/random.js";
import { showOnFailure } from "./cleanup.js";
import { ConfigMap, Widget } from "./kinds.js";
import { VirtualProcess } from "./virtual-process.js";
import { check } from "./wait.js";

export { ConfigMap, Gadget, Secret, Widget } from "./kinds.js";

// As the command does, since many loops listen to one signal.
setMaxListeners(0);

export const [SECOND, MINUTE, HOUR] = [1000, 60_000, 3_600_000];
/** Where objects go, unless a test says otherwise. */
export const HOME = "home";
const RBAC = "rbac.authorization.k8s.io";

/** Copies a Widget's `spec.text` into a ConfigMap of the same name and into its status, and requeues by `spec.again`. */
export const ECHO = {
  name: "echo",
  for: Widget,
  owns: [ConfigMap],
  async reconcile({ metadata: { name }, spec: { text = "", again } }, ctx) {
    await ctx.apply({ ...ConfigMap, metadata: { name }, data: { text } });
    return { status: { text }, requeueAfter: again };
  },
};

export interface WorkerSettings {
  /** Stands for the code, so a different one is a deploy. */
  revision?: string;
  team?: string;
  scope?: Scope;
  concurrency?: number;
  resyncMs?: number;
  idleExitMs?: number;
  skewMs?: number;
  hasWatchdog?: boolean;
}

/** Makes the body of a test. Inside it, await only what the system gives: real timers and I/O never end. */
export function onVirtualTime<Row extends unknown[]>(
  test: (sys: VirtualSystem, ...row: Row) => Promise<void>,
) {
  return async (...row: Row): Promise<void> => {
    const sys = new VirtualSystem();
    await sys.time.run(Promise.race([test(sys, ...row), sys.crashed]));
  };
}

export class VirtualSystem {
  readonly time = new VirtualTime();
  readonly #random = seeded("timing").next;
  /** The servers' clock, and the test's. */
  readonly clock = new VirtualClock(this.time, this.#random);
  readonly cluster = new MemoryCluster(this.clock, {
    authorize: (user, { namespace }) => this.#rights.has(`${user.split(":").at(-1)} ${namespace}`),
  });
  /** By team, the names of its ServiceAccounts. A team that is not here has one, of its own name. */
  readonly members: Record<string, string[]> = {};
  readonly workers: VirtualProcess[] = [];
  /** Every message that NATS has stored, also those that it has since replaced or deleted. */
  readonly published: { team: string; subject: string; text: string }[] = [];
  #crash!: (error: unknown) => void;
  /** Rejects if a process throws. */
  readonly crashed = new Promise<never>((_, reject) => (this.#crash = reject));
  readonly #accounts = new Map<string, MemoryNats>();
  readonly #rights = new Set<string>();
  #processes = 0;

  /** `definitions` is what `defineFunction` takes, or a list of that. */
  worker(definitions: object | object[], settings: WorkerSettings = {}): VirtualProcess {
    const { revision = "1", team, scope = {}, concurrency = 8, resyncMs = 10 * HOUR, idleExitMs } = settings;
    const functions = [definitions].flat().map((definition) => {
      const fn = defineFunction(definition as any);
      return { fn, subscription: subscriptionOf(fn, revision, scope) };
    });
    const worker = this.#start("worker", (self) => {
      self.clock.skewMs = settings.skewMs ?? 0;
      return runWorker({
        ...self.ports(),
        ...{ functions, concurrency, resyncMs, drain: self.drain.signal, halt: self.halt.signal },
        api: self.kube(),
        watchdog: settings.hasWatchdog ? self.startWatchdog(this.account(team)) : undefined,
        connect: () => self.connect(this.account(team)),
        idleExit: idleExitMs ? { afterMs: idleExitMs, exit: () => self.terminate() } : undefined,
      });
    });
    this.workers.push(worker);
    return worker;
  }

  /** With `teams` it serves the names in that list, as the list changes, each with the rights that `bind` gives it. */
  forwarder({ teams, ...options }: Partial<ForwardOptions> & { teams?: string[] } = {}): VirtualProcess {
    const membersOf = (team) => (this.members[team] ?? [team]).map((name) => ({ namespace: HOME, name }));
    const configOf = (name) => ({ name, members: membersOf(name), nats: { url: name } });
    return this.#start("forwarder", (self) => {
      const { signal } = self.drain;
      async function followTeams(report) {
        for (; !signal.aborted; await self.clock.sleep(SECOND, signal)) report(teams!.map(configOf));
      }
      return runForwarder({
        ...self.ports(),
        kube: self.kube(),
        connect: ({ url }) => self.connect(this.account(url)),
        nats: { url: "" },
        teamSources: teams && [followTeams],
        signal,
        scope: {},
        watchTimeoutSeconds: 300,
        retireAfterMs: 24 * HOUR,
        history: { ageMs: 0, bytes: 0 },
        ...options,
      });
    });
  }

  /** Ends processes as SIGTERM does, and waits for them. */
  async stop(...processes: VirtualProcess[]): Promise<void> {
    for (const each of processes) each.terminate();
    await this.until(() => processes.every(({ running }) => !running));
  }

  /** Lets time pass. A minute costs about 30 ms of CPU for each process. */
  pass(millis: number): Promise<void> {
    return this.clock.sleep(millis);
  }

  /** As `eventually`, on virtual time. `withinMs` is a bound that the test may rely on. */
  async until<T>(condition: () => T | Promise<T>, withinMs = 30 * SECOND): Promise<T> {
    const deadline = this.time.now + withinMs;
    for (let delay = 10; ; delay = Math.min(delay * 1.5, 250)) {
      try {
        return await check(condition);
      } catch (error) {
        if (this.time.now >= deadline) throw error;
      }
      await this.pass(Math.min(delay, Math.max(1, deadline - this.time.now)));
    }
  }

  /** Every worker's log lines of finished runs in order of time, of one object if it is named. */
  runs(name?: string): any[] {
    return this.workers
      .flatMap((worker) => worker.logsMatching(/^(reconciled|finalized|failed)/))
      .filter(({ object }) => !name || object === name || object.endsWith(`/${name}`))
      .sort((a, b) => a.at - b.at);
  }

  apply(object: any): Promise<any> {
    return this.cluster.apply(object, { manager: "test" });
  }

  widget(name: string, spec: object = {}, metadata: object = {}): Promise<any> {
    return this.apply({ ...Widget, metadata: { name, namespace: HOME, ...metadata }, spec });
  }

  /** Undefined if the object does not exist. */
  find(kind: { kind: string }, name: string, namespace = HOME): any {
    return this.cluster
      .objects(kind as any)
      .find(({ metadata }) => metadata.name === name && (metadata.namespace ?? namespace) === namespace);
  }

  async delete(object: any): Promise<void> {
    await this.cluster.delete(refOf(object), {});
  }

  /** Lets a team list and watch everything in a namespace. Resolves to a function that revokes that. */
  async bind(team: string, namespace: string): Promise<() => Promise<void>> {
    this.#rights.add(`${team} ${namespace}`);
    const binding = await this.apply({
      apiVersion: `${RBAC}/v1`,
      kind: "RoleBinding",
      metadata: { name: team, namespace },
      roleRef: { apiGroup: RBAC, kind: "ClusterRole", name: "view" },
      subjects: [{ kind: "ServiceAccount", namespace: HOME, name: team }],
    });
    return () => {
      this.#rights.delete(`${team} ${namespace}`);
      return this.delete(binding);
    };
  }

  /** A team's NATS account. "" is the only account of a forwarder without teams. */
  account(team = ""): MemoryNats {
    if (this.#accounts.has(team)) return this.#accounts.get(team)!;
    const account = new MemoryNats(this.clock);
    const publish = account.publish.bind(account);
    account.publish = (subject, text, options) => {
      const seq = publish(subject, text, options);
      if (seq) this.published.push({ team, subject, text });
      return seq;
    };
    account.ensureStreams();
    this.#accounts.set(team, account);
    return account;
  }

  /** A connection of the test's own, as `sluice status` would make. */
  bus(team = ""): MemoryBus {
    return new MemoryBus(this.account(team), this.clock);
  }

  /** The subjects that NATS holds now. The filter's first token names the stream. */
  subjects(filter: string, team = ""): string[] {
    return this.#messages(filter, team).map(({ subject }) => subject);
  }

  /** Their messages, parsed. */
  stored(filter: string, team = ""): any[] {
    return this.#messages(filter, team).map(({ text }) => JSON.parse(text));
  }

  /** Every envelope that has been sent to EVENTS. */
  events(): any[] {
    return this.published
      .filter(({ subject }) => /^events/.test(subject))
      .map(({ text }) => JSON.parse(text));
  }

  /** The names of the objects that EVENTS has had a tombstone of. */
  buried(): string[] {
    return this.events().flatMap(({ type, object }) => (type === "delete" ? object.metadata.name : []));
  }

  #messages(filter: string, team: string) {
    return this.account(team).stream(streamOf(filter)).matching(filter);
  }

  #start(role: string, main: (self: VirtualProcess) => Promise<void>): VirtualProcess {
    const clock = new VirtualClock(this.time, this.#random);
    const started = new VirtualProcess(`${role}-${++this.#processes}`, clock, this);
    showOnFailure(started.name, () => started.logs.map((line) => JSON.stringify(line)).join("\n"));
    main(started).then(() => started.kill(), this.#crash);
    return started;
  }
}
