// Sluice for the scenarios that start and stop its processes one by one.
import { randomUUID } from "node:crypto";
import { mkdtemp } from "node:fs/promises";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { connect } from "nats";
import { startNats } from "../../infra/local/nats.js";
import { eventually } from "../support/wait.js";
import { type Contender, sluiceCommand } from "./contenders/index.js";
import type { Judge } from "./judge.js";
import type { Trial } from "./trial.js";

/** How long to wait for a queue to be worked off. */
export const PATIENCE_MS = 300_000;

export async function startFleet(
  trial: Trial,
  /** A function's file, from the folder `contenders` and with no extension. */
  fn: string,
  shared: Record<string, string> = {},
  contender: Contender = trial.contender,
) {
  const command = await sluiceCommand(contender);
  const file = fileURLToPath(new URL(`contenders/${fn}.ts`, import.meta.url));
  const nats = await startNats({ storeDir: await mkdtemp(join(trial.dir, "nats-")) });
  trial.adopt(nats);
  const connection = await connect({ servers: nats.url });
  trial.defer(() => connection.close());
  const { streams } = await connection.jetstreamManager();

  async function start(name: string, args: string[], env: Record<string, string>, ready: string) {
    const { pid } = trial.spawn(name, [command, ...args], { NATS_URL: nats.url, ...shared, ...env });
    await eventually(() => trial.logged(name, ready).length > 0);
    return pid!;
  }
  return {
    nats,
    state: async (stream: string) => (await streams.info(stream)).state,
    subjects: async (stream: string) =>
      Object.keys((await streams.info(stream, { subjects_filter: ">" })).state.subjects ?? {}),
    /** Each resolves to the process's id once it is ready. */
    forwarder: (name: string, ready: "active" | "standing by" = "active") =>
      start(name, ["forward"], {}, ready),
    worker: (name: string, env: Record<string, string> = {}) => start(name, ["run", file], env, "serving"),
  };
}

/** Resolves to the milliseconds from sending a change of `note` until its status shows. */
export async function timeChange(trial: Trial, judge: Judge, note: any, text: string): Promise<number> {
  const seen = judge.sees(note, text);
  const start = performance.now();
  await trial.stage.client.patch(note, { spec: { text } });
  return (await seen) - start;
}

/** Times a change of each Note. Each leaves on time, whatever became of the last. */
export function timeChanges(trial: Trial, judge: Judge, notes: any[], text: string, perSecond: number) {
  return Promise.all(
    notes.map(async (note, index) => {
      await sleep((index * 1000) / perSecond);
      return timeChange(trial, judge, note, text);
    }),
  );
}

/** Changes `note` while no controller runs, and resolves to the seconds from `start` until its status shows. */
export async function timeStart(
  trial: Trial,
  judge: Judge,
  note: any,
  start: () => unknown,
): Promise<number> {
  const text = randomUUID();
  const seen = judge.sees(note, text);
  await trial.stage.client.patch(note, { spec: { text } });
  await trial.rest();
  const started = performance.now();
  await start();
  return ((await seen) - started) / 1000;
}
