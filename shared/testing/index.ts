// `kube-sluice/testing`: runs functions in memory, under any test runner.
export { admit } from "./admit.js";
export { replay } from "./replay.js";
export { roundTrip } from "./round-trip.js";
export { runOnce } from "./run-once.js";
