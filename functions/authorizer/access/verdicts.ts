// What one team's members may list and watch, kept up to date by access reviews.
import { messageOf, NotAuthorizedError } from "../../../shared/api/errors.js";
import { FailureLog, type LoopContext } from "../../../shared/loops/supervise.js";
import { Wakeup } from "../../../shared/loops/wakeup.js";
import { nameOf, type ServiceAccount } from "../../../shared/protocol/identity.js";
import { TokenBucket } from "../../../shared/util/token-bucket.js";
import type { Rbac } from "./rbac.js";
import { type Question, type Reviewer, UndecidedError } from "./reviewer.js";

const IN_FLIGHT = 4;
/** How long a verdict stands when changes of RBAC are seen, and when they are not. */
const PERIOD_MS = { watched: 600_000, polled: 20_000 };
/** The API server's authorizer can lag behind the watch, so a review that follows a change of RBAC is repeated: soon, then ever less often. */
const FIRST_RECHECK_MS = 700;
const RECHECK_GROWTH = 4;
const UNANSWERED_RECHECK_MS = 10_000;
/** How often to look for reviews that are due, while none is near. */
const CALM_MS = 2000;
const OVERDUE_MS = 10_000;
/** An API server that is starting refuses reviews that it will soon answer. */
const REFUSAL_GRACE_MS = 5000;
/** How long a grant outlasts a failing authorizer. */
const UNDECIDED_GRACE_MS = 300_000;
const FIRST_REVIEWS = new TokenBucket(2000, 1000 / 100);

/** A "no" has a reason only if it is not for the lack of a rule. */
export type Verdict = { allowed: boolean; reason?: string };

/** One question, with its last answer and when to ask it again. */
interface Review {
  question: Question;
  verdict?: Verdict;
  /** When it was last reviewed, and how long that holds at most. */
  at: number;
  holdsMs: number;
  /** Changes of RBAC that no review has started after. */
  stale: boolean;
  busy: boolean;
  /** The plan has needed it since the last round. */
  asked: boolean;
  /** Since when this review has been refused, or undecided. */
  refusedAt?: number;
}

export class Verdicts {
  /** Why the last review got no answer. */
  trouble: string | undefined;
  readonly #reviews = new Map<string, Review>();
  readonly #wakeup: Wakeup;
  readonly #failureLog: FailureLog;
  readonly #overdue: FailureLog;
  #firstReviewsFullAt = 0;
  #urgent: Review[] = [];
  #unreviewed: Review[] = [];
  #routine: Review[] = [];
  #inFlight = 0;
  /** When the next routine review is due, or earlier. */
  #nextDueAt = 0;
  #pausedUntil = 0;

  constructor(
    members: () => ServiceAccount[],
    private readonly reviewer: Reviewer,
    private readonly rbac: Rbac,
    private readonly context: LoopContext & { changed: () => void },
  ) {
    this.#failureLog = new FailureLog(context);
    this.#overdue = new FailureLog(context);
    this.#wakeup = new Wakeup(context.clock);
    rbac.follow(members, context.signal, (account, namespace) => {
      for (const item of this.#reviews.values()) {
        const { question } = item;
        const isThere = namespace === "" || question.namespace === namespace;
        if (isThere && nameOf(question.account) === nameOf(account)) this.#hurry(item);
      }
      context.changed();
    });
    void this.#dispatch();
  }

  /** Undefined until the first review has answered. Asking is what starts the reviews, and keeps them going. */
  get(question: Question): Verdict | undefined {
    const id = `${nameOf(question.account)} ${question.group} ${question.resource} ${question.namespace}`;
    let item = this.#reviews.get(id);
    if (!item) {
      item = { question, at: 0, holdsMs: Infinity, stale: true, busy: false, asked: true };
      this.#reviews.set(id, item);
      this.#unreviewed.push(item);
      this.#wakeup.wake();
    }
    item.asked = true;
    return item.verdict;
  }

  /** Forgets whatever has not been asked since the last call. */
  forgetUnasked(): void {
    this.#urgent = this.#urgent.filter(({ asked }) => asked);
    this.#unreviewed = this.#unreviewed.filter(({ asked }) => asked);
    for (const [id, item] of this.#reviews) {
      if (!item.asked) this.#reviews.delete(id);
      item.asked = false;
    }
  }

  #hurry(item: Review): void {
    if (!item.stale && !item.busy) this.#urgent.push(item);
    item.stale = true;
    this.#wakeup.wake();
  }

  async #dispatch(): Promise<void> {
    const { signal } = this.context;
    for (let collectedAt = 0; !signal.aborted;) {
      if (this.context.clock.elapsed() - collectedAt > FIRST_RECHECK_MS / 2) {
        this.#collectDue();
        collectedAt = this.context.clock.elapsed();
      }
      const ready = this.#inFlight < IN_FLIGHT && this.context.clock.elapsed() >= this.#pausedUntil;
      const item = ready ? this.#next() : undefined;
      if (!item) await this.#wakeup.sleep(this.#idleMs(), signal);
      else if (!item.busy) void this.#review(item);
    }
  }

  #idleMs(): number {
    const { clock } = this.context;
    const isBusy = this.#inFlight + this.#urgent.length + this.#unreviewed.length + this.#routine.length > 0;
    const isCalm = !isBusy && this.#nextDueAt - clock.elapsed() > CALM_MS;
    return isCalm ? clock.untilTick(CALM_MS) : FIRST_RECHECK_MS / 2;
  }

  #next(): Review | undefined {
    if (this.#urgent.length > 0) return this.#urgent.pop();
    // First reviews wait for routine ones of what is granted, or a team could put off a revocation by asking for more.
    const fullAt = FIRST_REVIEWS.tryTake(this.#firstReviewsFullAt, this.context.clock.elapsed());
    if (this.#unreviewed.length === 0 || fullAt === undefined || this.#routine.at(-1)?.verdict?.allowed)
      return this.#routine.pop();
    this.#firstReviewsFullAt = fullAt;
    return this.#unreviewed.pop();
  }

  /** What is granted comes first, since a late revocation matters more than a late grant. Then come rechecks. */
  #collectDue(): void {
    const period = this.rbac.coverage === "full" ? PERIOD_MS.watched : PERIOD_MS.polled;
    const now = this.context.clock.elapsed();
    const due = [...this.#reviews.values()].filter(
      ({ busy, stale, at, holdsMs }) => !busy && !stale && now - at >= Math.min(holdsMs, period),
    );
    this.#nextDueAt = Infinity;
    for (const { at, holdsMs } of this.#reviews.values())
      this.#nextDueAt = Math.min(this.#nextDueAt, at + Math.min(holdsMs, period));
    const urgency = ({ verdict, at, holdsMs }: Review): number =>
      (now - at) * (verdict?.allowed ? 1e6 : holdsMs < period ? 1e3 : 1);
    this.#routine = due.sort((a, b) => urgency(a) - urgency(b));
    if (period === PERIOD_MS.polled && due.some(({ at }) => now - at > period + OVERDUE_MS)) {
      this.#overdue.raise(
        "access reviews are falling behind: let the forwarder watch RBAC, or narrow the team's scope",
      );
    }
  }

  async #review(item: Review): Promise<void> {
    const { signal, changed } = this.context;
    // A review is hurried if RBAC has changed, or if it is the first. Otherwise it is routine, and rate-limited.
    const hurried = item.stale;
    Object.assign(item, { stale: false, busy: true });
    this.#inFlight++;
    try {
      const verdict = await this.#ask(item, hurried);
      const before = item.verdict;
      const flipped = before !== undefined && before.allowed !== verdict.allowed;
      // A first "yes" is in no doubt, nor is a first "no" that no RoleBinding gives reason to doubt.
      const { account, namespace } = item.question;
      const isSure =
        !before && (verdict.allowed || (namespace !== "" && !this.rbac.boundIn(account)?.has(namespace)));
      // A review that was refused or undecided is tried again soon, for as long as that lasts.
      const holdsMs =
        item.refusedAt !== undefined && (!before || before.allowed === verdict.allowed)
          ? UNANSWERED_RECHECK_MS
          : isSure
            ? Infinity
            : hurried || flipped
              ? FIRST_RECHECK_MS
              : item.holdsMs * RECHECK_GROWTH;
      Object.assign(item, { verdict, at: this.context.clock.elapsed(), holdsMs });
      this.#failureLog.clear();
      this.trouble = undefined;
      // One binding mostly covers several kinds, so a change that polling finds is looked for in the others.
      for (const other of flipped && !hurried ? this.#reviews.values() : []) {
        if (other.question.namespace === namespace && other.verdict?.allowed === !verdict.allowed)
          this.#hurry(other);
      }
      if (JSON.stringify(before) !== JSON.stringify(verdict)) changed();
    } catch (error) {
      // No answer is not a "no": the last verdict stands.
      if (!signal.aborted) this.#failureLog.raise(error);
      this.trouble = messageOf(error);
      this.#pausedUntil = this.context.clock.elapsed() + 1000;
      item.stale = true;
    }
    item.busy = false;
    if (item.stale) this.#urgent.unshift(item);
    this.#inFlight--;
    this.#nextDueAt = 0;
    this.#wakeup.wake();
  }

  async #ask(item: Review, hurried: boolean): Promise<Verdict> {
    const { question, refusedAt = this.context.clock.elapsed() } = item;
    item.refusedAt = undefined;
    const { reviewer } = this;
    try {
      for (const verb of ["list", "watch"]) {
        if (!hurried) await reviewer.pace(this.context.signal);
        if (!(await reviewer.allows(verb, question, this.context.signal))) return { allowed: false };
      }
      return { allowed: true };
    } catch (error) {
      if (!(error instanceof NotAuthorizedError || error instanceof UndecidedError)) throw error;
      item.refusedAt = refusedAt;
      if (error instanceof UndecidedError) {
        if (item.verdict?.allowed && this.context.clock.elapsed() - refusedAt < UNDECIDED_GRACE_MS)
          throw error;
        return { allowed: false, reason: error.message };
      }
      if (item.verdict?.allowed && this.context.clock.elapsed() - refusedAt < REFUSAL_GRACE_MS) throw error;
      const rule =
        'apiGroups: ["authorization.k8s.io"], resources: ["subjectaccessreviews"], verbs: ["create"]';
      return {
        allowed: false,
        reason: `the forwarder may not review access: it lacks {${rule}}, or "localsubjectaccessreviews" in the namespace`,
      };
    }
  }
}
