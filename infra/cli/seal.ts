// The seal of a command that tries functions out, and what becomes of an error that their callbacks do not catch.
import { inspect } from "node:util";
import { Seal, SealedError } from "../../shared/seal/seal.js";

interface Settings {
  always: boolean;
  warn: (message: string) => void;
  /** The exit code after an uncaught error. */
  crashCode: number;
}

let seal: Seal | undefined;

/** A process has one, however many versions of a function it loads. The first call's settings hold. */
export function sealOfProcess({ crashCode, ...options }: Settings): Seal {
  if (seal) return seal;
  process.on("uncaughtException", (error: unknown) => {
    // A refusal has been reported already, with its run or as a warning.
    if (isRefusal(error)) return;
    process.stderr.write(`${inspect(error)}\n`);
    process.exit(crashCode);
  });
  return (seal = new Seal(options));
}

/** Libraries wrap the error of a socket, as `fetch` does. */
function isRefusal(error: unknown, depth = 5): boolean {
  if (error instanceof SealedError) return true;
  return depth > 0 && error instanceof Error && isRefusal(error.cause, depth - 1);
}
