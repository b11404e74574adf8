// Every command, with its flags and help. A command's own code is loaded only when it runs.
import { createRequire } from "node:module";
import { Command } from "commander";
import { deployCommands } from "./commands/deploy.js";
import { developCommands } from "./commands/develop.js";
import { group } from "./commands/group.js";
import { operateCommands } from "./commands/operate.js";
import { platformCommands } from "./commands/platform.js";

const { version } = createRequire(import.meta.url)("kube-sluice/package.json") as { version: string };

/** One line, whatever the message holds, and without the password of a URL that it quotes. */
export function complain(message: string): void {
  process.stderr.write(
    `sluice: ${message
      .trim()
      .replace(/^error: /, "")
      .replace(/(?<=:\/\/)(?!\[)\S*@/g, "***@")
      .replace(/\p{Cc}+/gu, " ")}\n`,
  );
}

export const program = new Command("sluice")
  .description("Kubernetes controllers as stateless TypeScript functions")
  .version(version)
  .configureOutput({ outputError: complain })
  .exitOverride();

developCommands(group(program, "Develop:"));
deployCommands(group(program, "Deploy:"));
operateCommands(group(program, "Operate:"));
platformCommands(group(program, "Run by the chart:"));
program.commandsGroup("Help:").helpCommand(true);
