// Changes that reach a key only through READERS or TIMERS, and the check that each one did.
import { systemClock } from "../../shared/adapters/clock.js";
import { ConfigMap } from "./churn.js";
import type { Random } from "../workload/random.js";
import type { Client } from "../support/client.js";
import { Gadget } from "../support/kinds.js";

const NAMESPACE = "sources";
const INDEXES = Array.from({ length: 30 }, (_, index) => index);
const EVERY_MS = 250;
/** Long enough that many timers are set before a process is replaced, and come due after. */
const LONGEST_TIMER_MS = 4000;

const sourceOf = (index: number) => ({ name: `source-${index}`, namespace: NAMESPACE });

export class Followers {
  changes = 0;
  #serial = 0;

  constructor(
    private readonly admin: Client,
    private readonly random: Random,
  ) {}

  async populate(): Promise<void> {
    await this.admin.create({ apiVersion: "v1", kind: "Namespace", metadata: { name: NAMESPACE } });
    for (const index of INDEXES) {
      await this.#writeSource(index);
      const spec = { reads: sourceOf(index) };
      await this.admin.apply({ ...Gadget, metadata: { name: `reader-${index}` }, spec });
    }
  }

  /** Changes each source and each alarm once at most, so that no later change repairs a lost one. */
  async run(signal: AbortSignal): Promise<void> {
    for (const index of this.random.shuffle(INDEXES)) {
      if (signal.aborted) return;
      const spec = { ringAt: Date.now() + this.random.between(500, LONGEST_TIMER_MS) };
      await Promise.all([
        this.random.between(0, 4) === 0
          ? this.admin.delete({ ...ConfigMap, ...sourceOf(index) })
          : this.#writeSource(index),
        this.admin.apply({ ...Gadget, metadata: { name: `alarm-${index}` }, spec }),
      ]);
      this.changes += 2;
      await systemClock.sleep(EVERY_MS, signal);
    }
  }

  /** One line for each Gadget whose status is not what its source or its alarm asks for. */
  async divergences(): Promise<string[]> {
    const sources = await this.admin.list(ConfigMap, NAMESPACE);
    return (await this.admin.list(Gadget)).flatMap(({ metadata: { name }, spec, status }) => {
      const conditions = status?.conditions?.map((each: any) => `${each.type}=${each.status}`).join();
      const text = sources.find(({ metadata }) => metadata.name === spec.reads?.name)?.data.text;
      const [found, wanted] = spec.reads
        ? [`${status?.text}, ${conditions}`, `${text}, Found=${text ? "True" : "False"}`]
        : [`${status?.rangFor}, ${conditions}`, `${spec.ringAt}, Waiting=False`];
      return found === wanted ? [] : [`${name} has the status (${found}), and should have (${wanted})`];
    });
  }

  #writeSource(index: number): Promise<unknown> {
    const metadata = { ...sourceOf(index), labels: { source: "yes" } };
    return this.admin.apply({ ...ConfigMap, metadata, data: { text: `${++this.#serial}` } });
  }
}
