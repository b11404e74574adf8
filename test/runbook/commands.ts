// Runs a line of the runbook. `sluice` and `kubectl annotate` are real. There is no kubelet and no Team here, so
// kubectl's commands on Pods, Deployments and Teams have stand-ins, which do the same to the stage's processes.
import { kubectlIn } from "../support/kubectl.js";
import { node, sluice } from "../support/index.js";
import type { Env, Pod, Stage } from "./stage.js";

export async function runCommand(line: string, variables: Env, stage: Stage): Promise<string> {
  const expanded = line.replace(/"\$(\w+)"/g, (_, name) => variables[name] ?? fail(`$${name} is not set`));
  const [program, ...args] = expanded.split(" ");
  if (program === "kubectl") return kubectl(args.join(" "), stage);
  if (program !== "sluice") fail(`cannot run ${line}`);
  const command = sluice(args, { NATS_URL: stage.nats.url });
  if (args.includes("--watch")) {
    await command.waitForOutput(/^drill .*\n/m);
    await command.stop("SIGINT");
  } else if ((await command.exited).code !== 0) fail(`${line}: ${command.output}`);
  return command.output;
}

async function kubectl(line: string, stage: Stage): Promise<string> {
  const storage = /^patch team \S+ --type merge -p '(.*)'$/.exec(line)?.[1];
  if (storage) {
    stage.changeAccount({ storage: JSON.parse(storage).spec.storage });
    return "";
  }
  const [, namespace, verb, rest] =
    /^-n (\S+) (annotate|exec|logs|get pods|delete pod|rollout restart|scale|set env) (.*)$/.exec(line) ??
    fail(`no stand-in for kubectl ${line}`);
  if (verb === "annotate") return (await (await kubectlIn(namespace))(verb, ...rest.split(" "))).stdout;

  if (verb === "logs" && rest.includes("name=nats ")) return tail(stage.nats.output, rest);

  // A Pod's name is that of its Deployment, and a number.
  const name = /^(?:deploy\/|-l app\.kubernetes\.io\/name=)?(\S+)/.exec(rest)![1];
  const pods = (namespace === "sluice" ? [stage.forwarder, stage.standby] : [stage.worker]).filter(
    (pod) => pod.process && (pod.name === name || pod.name.startsWith(`${name}-`)),
  );
  if (pods.length === 0) fail(`kubectl ${line} finds no Pod`);
  const each = async (act: (pod: Pod) => unknown) => (await Promise.all(pods.map(act))).join("\n");
  if (verb === "logs") return each((pod) => tail(pod.process.output, rest));
  if (verb === "exec") {
    const script = /-- node -e '(.*)'$/.exec(rest)![1].replace("localhost:8080", pods[0].address);
    const program = node(["-e", script]);
    return program.exited.then(() => program.output);
  }
  if (verb === "get pods") return each((pod) => `${pod.name} ${pod.process.running ? "Running" : "Error"}`);
  if (verb === "scale") return each((pod) => (pod.process.running ? "" : pod.start()));
  const [, variable, value] = / (\w+)=(\S+)$/.exec(rest) ?? [];
  if (verb === "set env") for (const pod of pods) pod.env[variable] = value;
  return each((pod) => pod.restart());
}

function tail(log: string, flags: string): string {
  const count = Number(/--tail=(\d+)/.exec(flags)![1]);
  return log.trimEnd().split("\n").slice(-count).join("\n");
}

function fail(message: string): never {
  throw new Error(message);
}
