// Whatever keeps a kind from being served shows within 10 s, takes nothing away, and ends by itself.
import { expect, it } from "vitest";
import { ApiError } from "../../shared/api/errors.js";
import { readExplanation } from "../../shared/inspect/explain.js";
import { readStatus } from "../../shared/inspect/status.js";
import { ConfigMap, ECHO, HOME, MINUTE, onVirtualTime, SECOND, Widget } from "../support/virtual.js";

const WORDS = "conversion webhook for example.com/v1 failed: 503";
const refuse = () => Promise.reject(new ApiError(WORDS, 500, "InternalError"));
const grants = async (sys) => (await readStatus(sys.bus())).functions[0]?.grants;
const obstacles = async (sys) =>
  (await readExplanation(sys.bus(), { kind: "widget", namespace: HOME, name: "w" })).functions[0]!.key!
    .obstacles;
const isSynced = (sys) =>
  sys.until(async () => expect(await grants(sys)).toMatchObject([{ state: "synced" }]), 10 * SECOND);

async function start(sys) {
  const forwarder = sys.forwarder();
  sys.worker(ECHO);
  await sys.widget("w", { text: "one" });
  await sys.until(() => sys.find(ConfigMap, "w"));
  await isSynced(sys);
  return forwarder;
}

/** Does `act` to the requests for ConfigMaps that have one of `verbs`, until the result is called. */
function onRequests(forwarder, verbs, act) {
  const mended = new AbortController();
  forwarder.intercept = ({ verb, kind }) =>
    kind === "ConfigMap" && verbs.includes(verb) && act(mended.signal);
  return () => {
    forwarder.intercept = () => {};
    mended.abort();
  };
}

it.each([
  ["lists that fail", WORDS, (forwarder) => onRequests(forwarder, ["list"], refuse)],
  ["watches that fail", WORDS, (forwarder) => onRequests(forwarder, ["watch"], refuse)],
  [
    "lists that hang",
    "slow to answer",
    (forwarder) => onRequests(forwarder, ["list"], (mended) => forwarder.clock.sleep(Infinity, mended)),
  ],
  [
    "a watch that has stalled",
    "has stalled",
    (forwarder) => {
      forwarder.laggingKind = "ConfigMap";
      return () => (forwarder.laggingKind = undefined);
    },
  ],
])(
  "shows %s",
  onVirtualTime(async (sys, _, words, strike) => {
    const forwarder = await start(sys);
    const mend = strike(forwarder);
    await sys.pass(10 * SECOND);
    const reason = expect.stringContaining(words);
    for (let look = 0; look < 20; look++, await sys.pass(1100))
      expect(await grants(sys)).toMatchObject([
        { kinds: ["ConfigMap"], state: "stale", reason },
        { state: "synced" },
      ]);
    expect(await obstacles(sys)).toEqual([{ code: "stale", message: reason }]);
    // The released workers know no other state, and drop the work of one that is not granted.
    expect(sys.stored("control.grants.>")[0].grants.map(({ state }) => state)).toEqual(["synced", "syncing"]);
    await sys.widget("w", { text: "two" });
    await sys.until(() => sys.find(ConfigMap, "w").data.text === "two", SECOND);

    mend();
    await isSynced(sys);
    await sys.pass(MINUTE / 6);
    expect(sys.buried()).toEqual([]);
    expect(sys.events().filter(({ object }) => object.kind === "ConfigMap")).toHaveLength(2);
  }),
);

it(
  "does not say synced after a takeover until the kind is served again",
  onVirtualTime(async (sys) => {
    const first = await start(sys);
    onRequests(first, ["list"], refuse);
    await sys.pass(10 * SECOND);
    await sys.stop(first);
    const mend = onRequests(sys.forwarder(), ["resource"], refuse);
    for (let look = 0; look < 40; look++, await sys.pass(250))
      expect((await grants(sys))[0].state).not.toBe("synced");
    expect((await grants(sys))[0]).toMatchObject({ state: "stale", reason: WORDS });
    expect(sys.subjects("events.*.core.ConfigMap.*")).toHaveLength(1);
    mend();
    await isSynced(sys);
  }),
);

it(
  "says why a kind has never been served, and serves the others while many hang in discovery",
  onVirtualTime(async (sys) => {
    const forwarder = sys.forwarder();
    const hanging = Array.from({ length: 6 }, (_, n) => ({
      apiVersion: `down${n}.example.com/v1`,
      kind: "Hanging",
    }));
    forwarder.intercept = ({ kind }) =>
      kind === "Hanging" ? forwarder.clock.sleep(Infinity) : kind === "ConfigMap" && refuse();
    sys.worker({ ...ECHO, name: "a-first", for: hanging[0], owns: hanging.slice(1) });
    sys.worker(ECHO);
    await sys.widget("w", { text: "one" });
    await sys.until(() => sys.find(Widget, "w").status, 2 * SECOND);
    await sys.pass(8 * SECOND);
    const [hung, echo] = (await readStatus(sys.bus())).functions;
    expect(hung!.grants[0]).toMatchObject({
      state: "unserved",
      reason: expect.stringContaining("not answered the discovery"),
    });
    expect(echo!.grants[0]).toMatchObject({ kinds: ["ConfigMap"], state: "unserved", reason: WORDS });
    expect(await obstacles(sys)).toEqual([{ code: "unserved", message: expect.stringContaining(WORDS) }]);
  }),
);
