// Names what a function tried to reach. A name never holds a password: no URL, no argument and no variable is in it.
import { basename } from "node:path";
import { plain } from "../util/terminal.js";

const SHELL = /^(a|ba|da|k|z)?sh$/;
/** Skips settings such as `PGPASSWORD="a b"`. Anything less plain does not match. */
const FIRST_WORD = /^(?:\s*\w+=(?:"[^"\\$`]*"|'[^']*'|[^\s"'\\$`(;&|])*\s)*\s*["']?([\w./+-]+)["']?(?:\s|$)/;

export function addressName(host: unknown, port: unknown): string {
  // A caller may have put a whole URL in place of the host.
  const name = plain(typeof host === "string" && host ? host.replace(/^.*@|[?#].*$/gs, "") : "localhost");
  return `${name.includes(":") ? `[${name}]` : name}:${Number(port)}`;
}

/** From the arguments of `socket.connect`: options, a path, or a port and a host. Node wraps its own in an array. */
export function connectionName(args: unknown[]): string {
  const [first, second] = Array.isArray(args[0]) ? (args[0] as unknown[]) : args;
  if (typeof first === "object" && first) {
    const { path, host, port } = first as Record<string, unknown>;
    return typeof path === "string" && path ? `the socket ${plain(path)}` : addressName(host, port);
  }
  const isPath = typeof first === "string" && Number.isNaN(Number(first));
  return isPath ? `the socket ${plain(first)}` : addressName(second, first);
}

/** `args` starts with the program's own name. For a shell's script, the name is that of its first command. */
export function programName(file: string, args: readonly string[] = []): string {
  const script = SHELL.test(basename(file)) && args[1] === "-c" ? args[2] : undefined;
  const name = FIRST_WORD.exec(script ?? "")?.[1] ?? FIRST_WORD.exec(file)?.[1];
  return name ? `the program ${plain(name)}` : "a program";
}
