import type { SluiceFunction } from "../api/function.js";
import type { Bus } from "../bus/bus.js";
import type { Identity } from "../runtime/covered.js";
import type { Api, History } from "../runtime/ports.js";
import type { Subscription } from "../scope/subscription.js";
import type { Logger } from "../telemetry/log.js";
import type { Served } from "../telemetry/vitals.js";
import type { Echoes } from "./echoes.js";
import type { GrantView } from "./grant-view.js";

/** One function in one scope, with all that a worker needs to serve it. */
export interface Assignment {
  fn: SluiceFunction;
  subscription: Subscription;
  self: Identity;
  bus: Bus;
  api: Api & History;
  grants: GrantView;
  echoes: Echoes;
  served: Served;
  log: Logger;
}
