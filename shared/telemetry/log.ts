// The logger of every command: JSON for machines, and one line an entry for people.
import { type Logger, type LoggerOptions, pino, stdTimeFunctions } from "pino";
import { messageWithCauses } from "../api/errors.js";

export const LOG_LEVELS = ["trace", "debug", "info", "warn", "error", "fatal", "silent"] as const;
export const LOG_FORMATS = ["json", "pretty"] as const;

export interface LogSettings {
  level: (typeof LOG_LEVELS)[number];
  /** Defaults to "pretty" on a terminal, else "json". */
  format?: (typeof LOG_FORMATS)[number] | undefined;
}

/** Object names and error messages are other people's text: they must not steer the terminal. */
function defuse(line: string): string {
  return line.replace(/\\(\\|u00[01][0-9a-f]|[rbf])|[\u007f-\u009f]/g, (found) =>
    found === "\\\\" ? found : "\ufffd",
  );
}

/** Leaves out an error's other properties: libraries hang whole requests there, with Secrets and tokens. */
function describeError(error: unknown): unknown {
  if (!(error instanceof Error)) return typeof error === "object" ? "not an Error" : error;
  // Pino's own serializer writes to the error, which fails on a frozen one.
  const { stack, code } = error as NodeJS.ErrnoException;
  return { type: error.constructor.name, message: messageWithCauses(error), stack, code };
}

export function formatOf({ format }: LogSettings): LogSettings["format"] {
  return format ?? (process.stdout.isTTY ? "pretty" : "json");
}

export async function createLogger(settings: LogSettings): Promise<Logger> {
  const options: LoggerOptions = {
    level: settings.level,
    timestamp: stdTimeFunctions.isoTime,
    serializers: { err: describeError },
  };
  if (formatOf(settings) === "json") return pino(options);
  const { build } = await import("pino-pretty");
  const pretty = build({
    sync: true,
    singleLine: true,
    ignore: "pid,hostname",
    translateTime: "SYS:HH:MM:ss",
  });
  return pino({ ...options, hooks: { streamWrite: defuse } }, pretty);
}
