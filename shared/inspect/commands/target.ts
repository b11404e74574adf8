// What every command is given.
import type { Bus } from "../../ports/bus.js";
import type { Request } from "../../protocol/commands.js";
import type { RecordedSubscription } from "../account.js";

/** The function that a command is for, in all of its scopes. */
export interface Target {
  bus: Bus;
  fn: string;
  subscriptions: RecordedSubscription[];
  isClusterScoped: boolean;
}

export type Signed = Request & { by: string };
