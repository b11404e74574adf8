// How each contender is started.
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { startNats } from "../../../infra/local/nats.js";
import { buildRelease } from "../../released/release.js";
import { fileCleanups } from "../../support/cleanup.js";
import { natsCluster } from "../../support/nats-cluster.js";
import type { Trial } from "../trial.js";
import { buildGoController } from "./go-build.js";

export const CONCURRENCY = "32";

const path = (relative: string) => fileURLToPath(new URL(relative, import.meta.url));
export const SLUICE = path("../../../dist/infra/cli/main.js");
export const INFORMER = path("informer.mjs");
export const FUNCTION = path("function.ts");
export const POD_INFORMER = path("pod-informer.mjs");
export const POD_FUNCTION = path("pod-function.ts");

export interface Controller {
  /** Spawns its processes, and waits for nothing. */
  start(): void;
  /** Only for a contender that does not watch: hands it Notes that need their writes. */
  tell?(notes: any[]): void;
}

/** Each gets ready what must be there before the clock starts. */
export const CONTENDERS = {
  async ceiling(trial: Trial): Promise<Controller> {
    let input: NodeJS.WritableStream;
    return {
      start: () => void (input = trial.spawn("ceiling", [path("ceiling.mjs"), CONCURRENCY]).stdin!),
      tell: (notes) => void input.write(notes.map((note) => `${JSON.stringify(note)}\n`).join("")),
    };
  },

  async informer(trial: Trial): Promise<Controller> {
    return { start: () => void trial.spawn("informer", [INFORMER, CONCURRENCY]) };
  },

  async "raw informer"(trial: Trial): Promise<Controller> {
    return { start: () => void trial.spawn("informer", [INFORMER, CONCURRENCY, "raw"]) };
  },

  async "go controller"(trial: Trial): Promise<Controller> {
    const program = await buildGoController();
    return { start: () => void trial.spawnProgram("controller", program, [CONCURRENCY, "notes"]) };
  },

  release: onOneNats,
  sluice: onOneNats,

  async "sluice in one process"(trial: Trial): Promise<Controller> {
    const nats = await startNats({ storeDir: join(trial.dir, "nats") });
    trial.adopt(nats);
    const args = [SLUICE, "run", FUNCTION, "--concurrency", CONCURRENCY, "--with-forwarder", "on"];
    return { start: () => void trial.spawn("worker", args, { NATS_URL: nats.url }) };
  },

  async "sluice on 3 nats"(trial: Trial): Promise<Controller> {
    // The tests' helpers leave the removal of their folders in this list.
    trial.defer(async () => {
      for (const undo of fileCleanups.splice(0).reverse()) await undo();
    });
    const { nodes, url } = await natsCluster();
    for (const node of nodes) trial.adopt(node);
    return forwarderAndWorker(trial, url);
  },
};

async function onOneNats(trial: Trial): Promise<Controller> {
  const nats = await startNats({ storeDir: join(trial.dir, "nats") });
  trial.adopt(nats);
  return forwarderAndWorker(trial, nats.url);
}

async function forwarderAndWorker(trial: Trial, NATS_URL: string): Promise<Controller> {
  const command = await sluiceCommand(trial.contender);
  return {
    start() {
      trial.spawn("forwarder", [command, "forward"], { NATS_URL });
      trial.spawn("worker", [command, "run", FUNCTION, "--concurrency", CONCURRENCY], { NATS_URL });
    },
  };
}

/** The path of the `sluice` command: the released one, or this checkout's. */
export async function sluiceCommand(contender: Contender): Promise<string> {
  return contender === "release" ? buildRelease() : SLUICE;
}

/** Builds what a contender needs beyond this checkout. It throws where that cannot be done. */
export async function build(contender: Contender): Promise<void> {
  if (contender === "release") await buildRelease();
  if (contender.endsWith("go controller")) await buildGoController();
}

/** Those that are not in CONTENDERS do another job, and their scenarios start them. */
export type Contender =
  keyof typeof CONTENDERS | "go peer" | "selecting informer" | "selecting go controller";
