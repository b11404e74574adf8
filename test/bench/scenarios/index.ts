// Every scenario, in the order in which they run.
import { atSize } from "./at-size.js";
import { churn } from "./churn.js";
import { coldStart } from "./cold-start.js";
import { diff } from "./diff.js";
import { failover } from "./failover.js";
import { fairness } from "./fairness.js";
import { flat } from "./flat.js";
import { largeObjects } from "./large-objects.js";
import { latency } from "./latency.js";
import { manyControllers } from "./many-controllers.js";
import { newTeam } from "./new-team.js";
import { repair } from "./repair.js";
import { replay } from "./replay.js";
import { scaleOut } from "./scale-out.js";
import { sharedPods } from "./shared-pods.js";
import { teamsAtRest } from "./teams-at-rest.js";
import { teams } from "./teams.js";
import { trustBundle } from "./trust-bundle.js";

export const SCENARIOS = [
  coldStart,
  latency,
  repair,
  atSize,
  scaleOut,
  failover,
  fairness,
  churn,
  largeObjects,
  replay,
  diff,
  trustBundle,
  sharedPods,
  manyControllers,
  newTeam,
  flat,
  teamsAtRest,
  ...teams,
];
