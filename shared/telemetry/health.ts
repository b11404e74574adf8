// What the vitals mean for Kubernetes. Unready: this process cannot do its job, so a rollout must not go on.
// Not alive: a server answers but this process has stopped hearing its part, which a restart can cure.
import { describeGrant, type Grant, isGranted, isOnlyTheRemainder } from "../protocol/grants.js";
import { functionOf } from "../protocol/subscription.js";
import type { AccountVitals, LastContact, FunctionVitals, Vitals } from "./vitals.js";

/** Each loop gives up and tries again within its patience. After this many, that has plainly not helped. */
const ATTEMPTS_BEFORE_RESTART = 3;

export interface Finding {
  /** "degraded" fails no probe, "unready" fails /readyz, and "stuck" fails both. */
  level: "degraded" | "unready" | "stuck";
  text: string;
}

export interface Surroundings {
  api: LastContact;
  draining: boolean;
}

/** Empty if all is well. */
export function examine(vitals: Vitals, { api, draining }: Surroundings): Finding[] {
  if (draining) return [{ level: "unready", text: "draining" }];
  const findings: Finding[] = [];
  if (!api.isUp) findings.push({ level: "unready", text: `API server: ${silence(api)}` });
  if (!vitals.started) findings.push({ level: "unready", text: "starting" });
  const ofWork = [
    ...ofAccounts([...vitals.accounts]),
    ...[...vitals.functions].flatMap(ofFunction),
    ...ofWatches(vitals, api),
  ];
  return [...findings, ...withAdmission(vitals, ofWork)];
}

/** An unready Pod leaves its Service, so with hooks, trouble with NATS would block every write of their kinds. */
function withAdmission({ admission }: Vitals, ofWork: Finding[]): Finding[] {
  if (!admission) return ofWork;
  const findings = ofWork.map(({ level, text }): Finding => ({
    level: level === "stuck" ? level : "degraded",
    text,
  }));
  const { message } = admission.fault;
  if (!admission.isUp())
    findings.push({ level: "unready", text: `admission: ${message ?? "not registered yet"}` });
  else if (message) findings.push({ level: "degraded", text: `admission: ${message}` });
  return findings;
}

function silence({ hasAnswered, silentMs, message }: LastContact): string {
  const how = !hasAnswered ? "no answer yet" : `silent for ${Math.floor(silentMs / 1000)} s`;
  return message ? `${how}: ${message}` : how;
}

/** Silence counts only for as long as the server has been answering, so an outage restarts nothing. */
function isStuck(contact: LastContact, server: LastContact): boolean {
  return Math.min(contact.silentMs, server.steadyMs) > ATTEMPTS_BEFORE_RESTART * contact.patienceMs;
}

function ofAccounts(accounts: AccountVitals[]): Finding[] {
  const problemOf = ({ nats, leadership }: AccountVitals): string | undefined =>
    nats.isUp ? leadership.message : silence(nats);
  // While any team is served, another's trouble is its own. A worker that is its own forwarder has one team twice.
  const troubled = new Set(accounts.filter(problemOf).map(({ team }) => team));
  const level = accounts.every(({ team }) => troubled.has(team)) ? "unready" : "degraded";
  return accounts.flatMap((account): Finding[] => {
    const team = account.team && `team ${account.team}: `;
    const problem = problemOf(account);
    if (problem) return [{ level, text: `${team}NATS: ${problem}` }];
    return (account.leading?.() ?? []).flatMap(({ subscription, grants }) =>
      ofGrants(`${team}function ${functionOf(subscription)}`, grants),
    );
  });
}

function ofFunction(served: FunctionVitals): Finding[] {
  const { nats } = served.account;
  if (!nats.isUp) return [];
  const who = `function ${served.name}`;
  if (served.consumers.size === 0)
    return [{ level: "unready", text: `${who}: ${served.setupProblem() ?? "has not subscribed yet"}` }];
  const grants = served.grants();
  return [
    ...[...served.consumers]
      .filter(([, contact]) => !contact.isUp)
      .map(([name, contact]): Finding => {
        const level = isStuck(contact, nats) ? "stuck" : "unready";
        return { level, text: `${who}: consumer ${name}: ${silence(contact)}` };
      }),
    ...(grants
      ? ofGrants(who, grants)
      : [{ level: "degraded" as const, text: `${who}: no forwarder has answered` }]),
  ];
}

function ofGrants(who: string, grants: Grant[]): Finding[] {
  return grants
    .filter((grant) => !isGranted(grant.state) && !isOnlyTheRemainder(grant, grants))
    .map((grant) => ({
      level: "degraded",
      text: `${who}: ${describeGrant(grant)}: ${grant.state}: ${grant.reason ?? ""}`,
    }));
}

function ofWatches({ watches }: Vitals, api: LastContact): Finding[] {
  const all = [...watches];
  // One kind can hang on its own webhook or aggregated server, and a restart would then only hurt the others.
  const stuck = all
    .filter(({ state }) => state !== "forbidden" && state !== "kind-missing")
    .every((watch) => isStuck(watch, api));
  return all.flatMap((watch): Finding[] => {
    const { kind, namespace, state, message } = watch;
    if (state === "listing" || state === "watching") return [];
    const what = `watch of ${kind}${namespace && ` in ${namespace}`}: ${state}`;
    return state === "stalled"
      ? [{ level: stuck ? "stuck" : "unready", text: `${what}: ${silence(watch)}` }]
      : [{ level: "degraded", text: `${what}: ${message}` }];
  });
}
