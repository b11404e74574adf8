// An error as a run record holds it, and back.
import {
  ApiError,
  InvalidError,
  KindMissingError,
  messageOf,
  messageWithCauses,
  NotAuthorizedError,
  TerminalError,
} from "../../api/errors.js";
import type { Failure } from "../../protocol/run-record.js";
import { PrimaryGone } from "../adoption.js";

/** A subclass comes before its parent. */
const CLASSES = { NotAuthorizedError, InvalidError, ApiError, TerminalError, KindMissingError, PrimaryGone };

export function failureOf(error: unknown): Failure {
  const message = messageOf(error);
  if (!(error instanceof Error)) return { name: "Error", message };
  const { code } = error as { code?: unknown };
  return {
    class: Object.entries(CLASSES).find(([, known]) => error instanceof known)?.[0],
    name: String(error.name),
    message,
    cause: messageWithCauses(error).slice(`${message}: `.length) || undefined,
    code: typeof code === "string" || Number.isFinite(code) ? (code as string | number) : undefined,
    reason: error instanceof ApiError ? error.reason : undefined,
    fields: error instanceof InvalidError ? error.fields : undefined,
  };
}

export function errorOf({ class: name, message, cause, ...fields }: Failure): Error {
  const known = Object.entries(CLASSES).find(([candidate]) => candidate === name)?.[1] ?? Error;
  const options = cause === undefined ? undefined : { cause: new Error(cause) };
  // The constructors take different arguments, and do no more than set these fields.
  return Object.assign(
    Reflect.construct<[string, ErrorOptions | undefined], Error>(Error, [message, options], known),
    fields,
  );
}
