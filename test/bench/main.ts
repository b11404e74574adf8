// `npm run bench`. The method is in docs/performance.md. Progress goes to stderr, the report to stdout.
import { availableParallelism, cpus, tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { Argument, Command, InvalidArgumentError } from "commander";
import { messageOf } from "../../shared/api/errors.js";
import { scratchDir } from "../../shared/util/scratch.js";
import { build, type Contender } from "./contenders/index.js";
import { markdown, type Report, summarize, type Summary } from "./report.js";
import { coldStart } from "./scenarios/cold-start.js";
import { SCENARIOS } from "./scenarios/index.js";
import { Stage } from "./stage.js";
import { type AnyScenario, type Figures, Trial, type TrialOptions } from "./trial.js";

const USUAL = { objects: 2000, rounds: 3 };
const WARM_UP_OBJECTS = 1000;

const upTo = (max: number) => (text: string) => {
  if (/^\d+$/.test(text) && Number(text) >= 1 && Number(text) <= max) return Number(text);
  throw new InvalidArgumentError(`It must be a whole number from 1 to ${max}.`);
};

/** On the command line, a contender's name has hyphens for its spaces. */
function contenderList(text: string): Contender[] {
  const all = new Set(SCENARIOS.flatMap(({ contenders }) => contenders));
  const byName = new Map([...all].map((contender) => [contender.replaceAll(" ", "-"), contender]));
  return text.split(",").map((name) => {
    if (byName.has(name)) return byName.get(name)!;
    throw new InvalidArgumentError(`"${name}" is not one of ${[...byName.keys()].join(", ")}.`);
  });
}

const fromCaller = (path: string) => resolve(process.env.INIT_CWD ?? "", path);

const command = new Command("npm run bench --")
  .addArgument(
    new Argument("[scenario...]", "by default, all but those that run only when named").choices(
      SCENARIOS.map(({ name }) => name),
    ),
  )
  .option("--objects <n>", "how many objects; each scenario has a default", upTo(200_000))
  .option("--rounds <n>", "how many times each contender runs each scenario", upTo(100))
  .option("--controllers <n>", "how many controllers, in shared-pods and many-controllers", upTo(50))
  .option("--contenders <a,b>", "only these; by default, all that a scenario has", contenderList)
  .option("--json", "print JSON, with every round's figures")
  .option("--profile <dir>", "write CPU profiles of the last round, which slows all rounds", fromCaller)
  .exitOverride(({ exitCode }) => process.exit(exitCode && 2))
  .parse();
if (process.platform !== "linux") command.error("the benchmark reads /proc, so it needs Linux");
const {
  json,
  profile,
  contenders: wanted,
  controllers,
  ...asked
} = command.opts<Partial<TrialOptions> & { rounds?: number; json?: boolean; contenders?: Contender[] }>();

// Stdout is for the report alone, whatever a build prints.
console.log = console.error;

/** Leaves in each scenario the contenders that pass `test`, and drops a scenario that has none left. */
const narrow = (scenarios: AnyScenario[], test: (contender: Contender) => boolean): AnyScenario[] =>
  scenarios
    .map((scenario) => ({ ...scenario, contenders: scenario.contenders.filter(test) }))
    .filter(({ contenders }) => contenders.length > 0);
const contendersOf = (scenarios: AnyScenario[]) => new Set(scenarios.flatMap(({ contenders }) => contenders));

const named = narrow(
  SCENARIOS.filter(({ name, onlyByName }) =>
    command.args.length === 0 ? !onlyByName : command.args.includes(name),
  ),
  (contender) => wanted?.includes(contender) ?? true,
);
if (named.length === 0) command.error("none of these contenders takes part in these scenarios");

const skipped: Report["skipped"] = {};
for (const contender of contendersOf(named)) {
  await build(contender).catch((error) => {
    skipped[contender] = messageOf(error);
    console.error(`skipping the ${contender}, which cannot be built here: ${skipped[contender]}`);
  });
}
const chosen = narrow(named, (contender) => !(contender in skipped));

const sizeOf = ({ objects = USUAL.objects, rounds = USUAL.rounds, ...scenario }: AnyScenario) => ({
  objects,
  rounds,
  ...(scenario.controllers && { controllers: controllers ?? scenario.controllers }),
  ...asked,
});

/** The contenders take turns, in an order that rotates between rounds. */
async function takeTurns(
  scenario: AnyScenario,
  measure: (contender: Contender) => Promise<Figures>,
): Promise<Summary> {
  const { name, contenders } = scenario;
  const { rounds } = sizeOf(scenario);
  const results = new Map(contenders.map((contender) => [contender, [] as Figures[]]));
  for (let round = 0; round < rounds; round++) {
    for (const turn of contenders.keys()) {
      const contender = contenders[(round + turn) % contenders.length]!;
      process.stderr.write(`${name}, round ${round + 1} of ${rounds}, ${contender}: `);
      const figures = await measure(contender);
      results.get(contender)!.push(figures);
      const [label, value] = Object.entries(figures)[0]!;
      console.error(`${label} ${value.toFixed(2)}`);
    }
  }
  return summarize(results);
}

async function compare(stage: Stage | undefined, dir: string, scenario: AnyScenario): Promise<Summary> {
  const options = { ...sizeOf(scenario), profile };
  if ("offline" in scenario)
    return takeTurns(scenario, (contender) => scenario.offline(dir, options.objects, contender));
  if ("measure" in scenario) {
    const remove = await scenario.furnish?.(stage!, options);
    const summary = await takeTurns(scenario, (contender) =>
      Trial.run(stage!, scenario, contender, dir, options),
    );
    await remove?.();
    return summary;
  }
  console.error(`${scenario.name}, setting up`);
  const measure = async (trial: Trial) =>
    takeTurns(scenario, await scenario.setUp(trial, scenario.contenders));
  return Trial.run(stage!, { name: scenario.name, measure }, "sluice", dir, options);
}

async function benchmark(stage: Stage | undefined, dir: string): Promise<Report> {
  await stage?.install();
  for (const contender of contendersOf(chosen.filter(({ needsWarmUp }) => needsWarmUp))) {
    console.error(`warming up with ${contender}`);
    await Trial.run(stage!, coldStart, contender, dir, {
      objects: Math.min(sizeOf(coldStart).objects, WARM_UP_OBJECTS),
    });
  }
  const scenarios: Report["scenarios"] = {};
  for (const scenario of chosen) scenarios[scenario.name] = await compare(stage, dir, scenario);
  const setup = {
    sizes: Object.fromEntries(chosen.map((scenario) => [scenario.name, sizeOf(scenario)])),
    cores: availableParallelism(),
    cpu: cpus()[0]!.model,
    node: process.versions.node,
    kubernetes: (await stage?.client.request("GET", "/version"))?.gitVersion,
  };
  return { version: 1, setup, skipped, scenarios };
}

const scratch = await scratchDir(join(tmpdir(), "sluice-bench-"));
let stage: Stage | undefined;
try {
  if (chosen.some((scenario) => !("offline" in scenario))) stage = await Stage.start(scratch.path);
  const report = await benchmark(stage, scratch.path);
  process.stdout.write(`${json ? JSON.stringify(report, null, 2) : markdown(report)}\n`);
} finally {
  await stage?.plane.stop();
  await scratch.remove();
}
