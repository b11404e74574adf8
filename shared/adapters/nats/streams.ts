// The streams of one account. Whoever arrives first creates them, so start order does not matter.
import { randomUUID } from "node:crypto";
import { digestJson } from "../../util/hash.js";
import { type Bus, CODES, type StreamName, tolerating } from "./jetstream.js";

const FORMAT_KEY = "sluice.format";
const FORMAT = "1";
/** Tells a stream from an earlier one of its name. The time of creation cannot: each node of a cluster has its own. */
export const ID_KEY = "sluice.id";
/** A cluster answers only one of several requests to create a stream. The others find it when they look again. */
const CREATE_TIMEOUT_MS = 2000;

const STREAMS: Record<Exclude<StreamName, "HISTORY">, object> = {
  EVENTS: { description: "The newest state of every watched object" },
  WORK: { description: "Keys to reconcile", retention: "workqueue" },
  TIMERS: { description: "Retries and requeues that are not yet due" },
  LEASES: { description: "Who runs each key, and what its last run saw" },
  READERS: { description: "Which keys have read which objects" },
  CONTROL: {
    description: "Subscriptions and grants",
    republish: { src: "control.>", dest: "changed.control.>", headers_only: true },
  },
};

interface StreamInfo {
  config: { name: string; num_replicas: number; metadata?: Record<string, string> };
  state: { last_seq: number; messages: number };
}

export interface Store {
  /** Changes when any stream has been created anew. */
  identity: string;
  /** Changes when CONTROL does. */
  control: string;
  /** Changes when CONTROL has been created anew. */
  controlId: string;
  /** How many messages EVENTS holds. */
  events: number;
}

export function newMetadata(): Record<string, string> {
  return { [FORMAT_KEY]: FORMAT, [ID_KEY]: randomUUID() };
}

export function hasOurFormat({ metadata }: { metadata?: Record<string, string> }): boolean {
  return metadata?.[FORMAT_KEY] === FORMAT;
}

function idOf(info: StreamInfo | undefined): string {
  return info?.config.metadata?.[ID_KEY] ?? "";
}

async function create(bus: Bus, name: string, particulars: object): Promise<StreamInfo> {
  const config = {
    name,
    subjects: [`${name.toLowerCase()}.>`],
    max_msgs_per_subject: 1,
    storage: "file",
    num_replicas: bus.replicas,
    allow_direct: true,
    metadata: newMetadata(),
    ...particulars,
  };
  const timeoutMs = bus.connection.info?.cluster ? CREATE_TIMEOUT_MS : undefined;
  const created = await bus
    .api<StreamInfo>(`STREAM.CREATE.${name}`, config, timeoutMs)
    .catch(tolerating(CODES.streamExists));
  return created ?? bus.api(`STREAM.INFO.${name}`);
}

/** By connection and stream. */
const creating = new Map<string, Promise<StreamInfo>>();

/** The loops of one process all find a stream missing at the same moment, and share one request for it. */
function createOnce(bus: Bus, name: string, particulars: object): Promise<StreamInfo> {
  const id = `${bus.id} ${name}`;
  const request = creating.get(id) ?? create(bus, name, particulars).finally(() => creating.delete(id));
  creating.set(id, request);
  return request;
}

/** Creates whichever streams are missing. Throws if one belongs to something else, or to a later format. */
export async function ensureStreams(bus: Bus): Promise<Store> {
  const [major = 0, minor = 0] = (bus.connection.info?.version ?? "").split(".").map(Number);
  if (major === 2 && minor < 10) {
    throw new Error(
      `NATS at ${bus.address} is version ${bus.connection.info?.version}, and Sluice needs 2.10 or later`,
    );
  }
  const { streams, missing } = await bus.api<{ streams: StreamInfo[] | null; missing?: string[] }>(
    "STREAM.LIST",
  );
  // A cluster leaves out a stream whose leader does not answer.
  if (missing?.some((name) => name in STREAMS))
    throw new Error(`NATS at ${bus.address} has a stream without a leader: most of its nodes must be up`);
  const infos = new Map<string, StreamInfo>();
  for (const [name, config] of Object.entries(STREAMS)) {
    const info =
      streams?.find((stream) => stream.config.name === name) ?? (await createOnce(bus, name, config));
    const format = info.config.metadata?.[FORMAT_KEY];
    if (format !== FORMAT) {
      const why = format
        ? `has format ${format}, and this Sluice reads format ${FORMAT}`
        : "is not Sluice's: give Sluice an account of its own";
      throw new Error(`the stream ${name} on NATS at ${bus.address} ${why}`);
    }
    infos.set(name, info);
  }
  const all = [...infos.values()];
  bus.directReads = all.every(({ config }) => config.num_replicas === 1);
  bus.hasHistory = (streams ?? []).some(({ config }) => config.name === "HISTORY" && hasOurFormat(config));
  const control = infos.get("CONTROL");
  return {
    identity: digestJson(all.map(idOf)),
    events: infos.get("EVENTS")?.state.messages ?? 0,
    controlId: idOf(control),
    control: `${idOf(control)} ${control?.state.last_seq} ${control?.state.messages}`,
  };
}
