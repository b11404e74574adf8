import { expect, it } from "vitest";
import { VirtualClock, VirtualTime } from "../../shared/adapters/memory/clock.js";
import { PausableClock } from "../../shared/adapters/pausable-clock.js";

function paused(pauses: { at: number; lasts: number }[]) {
  const time = new VirtualTime();
  const real = new VirtualClock(time, () => 0);
  for (const { at, lasts } of pauses) {
    time.after(at, () => real.freeze());
    time.after(at + lasts, () => real.thaw());
  }
  return { time, clock: new PausableClock(real) };
}

it("is on time while nothing pauses", async () => {
  const { time, clock } = paused([]);
  await time.run(clock.sleep(5030));
  expect(time.now).toBe(5030);
});

it("leaves a timer the time that it had left, through pauses that end before and after it was due", async () => {
  const { time, clock } = paused([
    { at: 1050, lasts: 2000 },
    { at: 4020, lasts: 3_600_000 },
  ]);
  await time.run(clock.sleep(5000));
  // Up to 200 ms of each pause pass for running.
  expect(time.now - 3_602_000).toBeGreaterThanOrEqual(4600);
  expect(time.now - 3_602_000).toBeLessThanOrEqual(5000);
});

it("cancels a timer that a pause has put off", async () => {
  const { time, clock } = paused([{ at: 50, lasts: 10_000 }]);
  let hasFired = false;
  time.after(
    10_100,
    clock.after(1000, () => (hasFired = true)),
  );
  await time.run(clock.sleep(5000));
  expect(hasFired).toBe(false);
});
