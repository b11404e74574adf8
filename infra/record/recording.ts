// One recording from its snapshot to its end record: when it stops, and how it outlasts a failure of NATS.
import { systemClock } from "../../shared/adapters/clock.js";
import { connectNats } from "../../shared/adapters/nats/connect.js";
import { messageOf } from "../../shared/api/errors.js";
import type { Bus, NatsSettings } from "../../shared/ports/bus.js";
import { withBus } from "../../shared/records/connection.js";
import { createLogger } from "../../shared/telemetry/log.js";
import { aborted } from "../../shared/util/signals.js";
import type { Journal } from "./journal.js";
import { DiskError, type Output } from "./output.js";
import { Recorder } from "./recorder.js";

const RETRY_MS = 200;
/** How long the last events are waited for, after Ctrl-C or while NATS is away. */
const LAST_EVENTS_MS = 10_000;

export interface Recording {
  findNats: () => Promise<NatsSettings>;
  output: Output;
  journal: Journal;
  forMs: number | undefined;
  sinceMs: number | undefined;
  /** The first and the second Ctrl-C. */
  termination: { first: AbortSignal; second: AbortSignal };
  /** Called after the snapshot, unless the recording stops at the present. */
  onLive: () => void;
}

/** Closes the output, or removes it if the snapshot was never complete. */
export async function runRecording(recording: Recording): Promise<void> {
  const { findNats, output, journal, forMs, sinceMs, onLive } = recording;
  const { first, second } = recording.termination;
  const recorder = new Recorder(journal);
  // The first asks for an end once all up to now is written. The second ends at once.
  const [stop, quit] = [new AbortController(), new AbortController()];
  let failure: Error | undefined;
  let [isInGap, isComplete] = [false, false];
  void aborted(first).then(() => stop.abort());
  void Promise.race([aborted(second), aborted(first).then(() => systemClock.sleep(LAST_EVENTS_MS))]).then(
    () => quit.abort(),
  );
  void aborted(stop.signal).then(async () => {
    do await systemClock.sleep(LAST_EVENTS_MS);
    while (!isInGap);
    quit.abort();
  });

  async function begin(bus: Required<Bus>, signal: AbortSignal): Promise<void> {
    await recorder.begin(bus, sinceMs, signal);
    if (forMs !== undefined) systemClock.after(forMs, () => stop.abort());
    else if (sinceMs !== undefined) return stop.abort();
    onLive();
  }

  async function session(bus: Required<Bus>, signal: AbortSignal): Promise<void> {
    while (!signal.aborted) {
      try {
        if (!recorder.hasBegun) await begin(bus, signal);
        await recorder.follow(bus, stop.signal, signal, () => (isInGap = false));
        isComplete = true;
        return quit.abort();
      } catch (error) {
        if (quit.signal.aborted) return;
        if (error instanceof DiskError || !recorder.hasBegun) throw error;
        // Without the server's address, since a capture is passed around.
        const reason = bus.connected ? messageOf(error) : "lost the connection to NATS";
        if (!isInGap) journal.gap(reason.replace(` at ${bus.address}`, ""), 0);
        isInGap = true;
        output.flush();
        await systemClock.sleep(RETRY_MS, signal);
      }
    }
  }

  const log = await createLogger({ level: "silent", format: "json" });
  await withBus(
    async () => connectNats(await findNats(), "sluice record"),
    { clock: systemClock, log, signal: quit.signal },
    (bus, signal) =>
      session(bus, signal).catch((error: Error) => {
        failure = error;
        quit.abort();
      }),
  );
  if (failure instanceof DiskError) throw failure;
  if (!recorder.hasBegun) {
    output.discard();
    throw failure ?? new Error("stopped before the snapshot was complete, so nothing was kept");
  }
  if (!isComplete && !isInGap) journal.gap("the recording was stopped before its last events were read", 0);
  output.end(recorder.now);
}
