// How each function is doing, as the active forwarder reads it from NATS. So these exist with no worker too. Nothing is
// read until a scrape asks.
import type { Registry } from "prom-client";
import type { FunctionState } from "../ports/observer.js";
import { scoped } from "../util/signals.js";
import { gauge, type Sample } from "./instruments.js";
import type { AccountVitals, Vitals } from "./vitals.js";

/** A scrape waits this long for a new survey, and then takes the last one. */
const WAIT_MS = 2000;
/** An older survey gives no samples, since a zero would say that all is well. */
const MAX_AGE_MS = 120_000;

const sum = (values: number[]): number => values.reduce((total, value) => total + value, 0);
const max = (values: number[]): number => Math.max(...values);

export function functionMetrics(registry: Registry, { accounts, clock }: Vitals): void {
  const surveys = new WeakMap<
    AccountVitals,
    { last?: { at: number; functions: FunctionState[] }; next?: Promise<unknown> }
  >();

  /** The gauges of one scrape all ask at once, and share the survey. */
  async function latest(account: AccountVitals): Promise<FunctionState[]> {
    if (!account.leading || !account.survey) return [];
    const survey = surveys.get(account) ?? {};
    surveys.set(account, survey);
    const next = (survey.next ??= account
      .survey()
      .then((functions) => (survey.last = { at: clock.elapsed(), functions }))
      // `sluice_nats_up` tells of it.
      .catch(() => (survey.last = undefined))
      .finally(() => (survey.next = undefined)));
    await scoped([], ({ signal }) => Promise.race([next, clock.sleep(WAIT_MS, signal)]));
    return survey.last && clock.elapsed() - survey.last.at < MAX_AGE_MS ? survey.last.functions : [];
  }

  /** `combine` joins the scopes of one function. */
  function perFunction(name: string, help: string, read: (fn: FunctionState) => number, combine = sum): void {
    async function samplesOf(account: AccountVitals): Promise<Sample[]> {
      const functions = await latest(account);
      return [...new Set(functions.map((fn) => fn.name))].map((controller) => [
        { team: account.team, controller },
        combine(functions.filter((fn) => fn.name === controller).map(read)),
      ]);
    }
    gauge(registry, name, help, ["team", "controller"], async () =>
      (await Promise.all([...accounts].map(samplesOf))).flat(),
    );
  }

  perFunction("sluice_function_backlog", "Events and work that no replica has finished.", (fn) => fn.backlog);
  perFunction(
    "sluice_function_oldest_wait_seconds",
    "The age of the oldest event or work that no replica has finished.",
    (fn) => fn.oldestWaitSeconds,
    max,
  );
  perFunction(
    "sluice_function_failing_keys",
    "Keys in backoff, or with a terminal error, that are not paused.",
    (fn) => fn.failing.count,
  );
  perFunction(
    "sluice_function_paused_keys",
    "Keys that an annotation or sluice pause holds. An annotation counts once a worker has seen it.",
    (fn) => fn.paused.count,
  );
  perFunction(
    "sluice_function_paused",
    "1 while sluice pause holds the function, or one of its namespaces.",
    (fn) => Number(fn.pauses.length > 0),
    max,
  );
  perFunction("sluice_function_replicas", "Workers that are alive.", (fn) => fn.replicas);
}
