// The streams of one account. Whoever arrives first creates them, so start order does not matter.
import { randomUUID } from "node:crypto";
import { messageOf } from "../../api/errors.js";
import type { StreamsState } from "../../ports/bus.js";
import { STREAM_ID, STREAM_NAMES, type StreamName, subjects } from "../../protocol/subjects.js";
import { digestJson } from "../../util/hash.js";
import { CODES, type JetStream, tolerating } from "./jetstream.js";
import { allowanceOf } from "./limits.js";

const FORMAT_KEY = "sluice.format";
const FORMAT = "1";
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
    republish: {
      src: subjects.all("CONTROL"),
      dest: subjects.changed(subjects.all("CONTROL")),
      headers_only: true,
    },
  },
};

interface StreamInfo {
  config: { name: string; num_replicas: number; metadata?: Record<string, string> };
  state: { last_seq: number; messages: number };
}

/** The id is random, since each node of a cluster has its own time of creation. */
export function newMetadata(): Record<string, string> {
  return { [FORMAT_KEY]: FORMAT, [STREAM_ID]: randomUUID() };
}

export function hasOurFormat({ metadata }: { metadata?: Record<string, string> }): boolean {
  return metadata?.[FORMAT_KEY] === FORMAT;
}

function idOf(info: StreamInfo | undefined): string {
  return info?.config.metadata?.[STREAM_ID] ?? "";
}

async function create(js: JetStream, name: StreamName, particulars: object): Promise<StreamInfo> {
  const { replicas, needsSize, maxBytes } = await allowanceOf(js, name);
  const config = {
    name,
    subjects: [subjects.all(name)],
    max_msgs_per_subject: 1,
    storage: "file",
    num_replicas: replicas,
    // By default a full stream would drop its oldest messages, which are as current as the others.
    ...(needsSize && { max_bytes: maxBytes, discard: "new" }),
    allow_direct: true,
    metadata: newMetadata(),
    ...particulars,
  };
  const timeoutMs = js.connection.info?.cluster ? CREATE_TIMEOUT_MS : undefined;
  const created = await js
    .api<StreamInfo>(`STREAM.CREATE.${name}`, config, timeoutMs)
    .catch(tolerating(CODES.streamExists))
    .catch((cause: unknown) => {
      throw new Error(`cannot create the stream ${name}: ${messageOf(cause)}`, { cause });
    });
  return created ?? js.api(`STREAM.INFO.${name}`);
}

export async function ensureStreams(js: JetStream): Promise<StreamsState> {
  const [major = 0, minor = 0] = (js.connection.info?.version ?? "").split(".").map(Number);
  if (major === 2 && minor < 10) {
    throw new Error(
      `NATS at ${js.address} is version ${js.connection.info?.version}, and Sluice needs 2.10 or later`,
    );
  }
  const { streams, missing } = await js.api<{ streams: StreamInfo[] | null; missing?: string[] }>(
    "STREAM.LIST",
  );
  // A cluster leaves out a stream whose leader does not answer.
  if (missing?.some((name) => name in STREAMS))
    throw new Error(`NATS at ${js.address} has a stream without a leader: most of its nodes must be up`);
  const infos = new Map<string, StreamInfo>();
  for (const name of STREAM_NAMES) {
    const info =
      streams?.find((stream) => stream.config.name === name) ?? (await create(js, name, STREAMS[name]));
    const format = info.config.metadata?.[FORMAT_KEY];
    if (format !== FORMAT) {
      const why = format
        ? `has format ${format}, and this Sluice reads format ${FORMAT}`
        : "is not Sluice's: give Sluice an account of its own";
      throw new Error(`the stream ${name} on NATS at ${js.address} ${why}`);
    }
    infos.set(name, info);
  }
  const all = [...infos.values()];
  js.directReads = all.every(({ config }) => config.num_replicas === 1);
  js.hasHistory = (streams ?? []).some(({ config }) => config.name === "HISTORY" && hasOurFormat(config));
  const events = infos.get("EVENTS")?.state.messages ?? 0;
  js.hasEvents = events > 0;
  const control = infos.get("CONTROL");
  const identity = digestJson(all.map(idOf));
  if (identity !== js.streamsId) js.knownConsumers.clear();
  js.streamsId = identity;
  return {
    identity,
    events,
    controlId: idOf(control),
    controlVersion: `${idOf(control)} ${control?.state.last_seq} ${control?.state.messages}`,
  };
}
