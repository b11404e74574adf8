// Preload this to set a process's wall clock off by SKEW_MS.
import process from "node:process";

const skew = Number(process.env.SKEW_MS);
const Real = Date;
globalThis.Date = class extends Real {
  constructor(...given) {
    super(...(given.length > 0 ? given : [Real.now() + skew]));
  }
  static now() {
    return Real.now() + skew;
  }
};
