// Errors, classed by what the caller should do about them.

/** Throw this when retrying cannot help. The key waits for its next change, and gets a Warning Event. */
export class TerminalError extends Error {
  override readonly name: string = "TerminalError";
}

/** The API server refused a request. */
export class ApiError extends Error {
  override readonly name: string = "ApiError";

  constructor(
    message: string,
    /** The HTTP status, such as 409. */
    readonly code: number,
    /** The API server's reason, such as "Conflict"; "" if it gave none. */
    readonly reason: string,
    options?: ErrorOptions,
  ) {
    super(message, options);
  }
}

/** RBAC does not allow the request. This says nothing about whether the object exists. */
export class NotAuthorizedError extends ApiError {
  override readonly name: string = "NotAuthorizedError";

  constructor(message: string, options?: ErrorOptions) {
    super(message, 403, "Forbidden", options);
  }
}

/** The object would not be valid after the write. */
export class InvalidError extends ApiError {
  constructor(
    message: string,
    reason: string,
    /** The fields at fault, such as `spec.ports[1].name`. */
    readonly fields: string[],
  ) {
    super(message, 422, reason);
  }
}

/** The API server does not serve the kind, at least not yet. */
export class KindMissingError extends Error {
  override readonly name: string = "KindMissingError";
}

/** In a replay, the input cannot answer a read. This says nothing about whether the object exists. */
export class NotCapturedError extends Error {
  override readonly name: string = "NotCapturedError";
}

/** Something that the user gave is wrong: a flag, a variable or a file. Commands print it and exit 2. */
export class UsageError extends Error {
  override readonly name: string = "UsageError";
}

/** Anything can be thrown, even what cannot be made into text. */
export function messageOf(error: unknown): string {
  try {
    return String(error instanceof Error ? error.message || error.name : error);
  } catch {
    return "a value that is not an Error, and has no text";
  }
}

const MAX_CAUSES = 4;

/** The message, followed by each cause that it does not already quote: "fetch failed" alone says nothing. */
export function messageWithCauses(error: unknown): string {
  let text = messageOf(error);
  for (let depth = 0; depth < MAX_CAUSES && error instanceof Error; depth++) {
    // Node reports one failure for each address of a host, under an error with no message.
    const cause: unknown = error.cause instanceof AggregateError ? error.cause.errors[0] : error.cause;
    if (cause instanceof Error && !text.includes(messageOf(cause))) text += `: ${messageOf(cause)}`;
    error = cause;
  }
  return text;
}

/** The words given for a system error's code, such as ENOENT, or else its message. */
export function reasonOf(error: unknown, words: Record<string, string>): string {
  return words[(error as NodeJS.ErrnoException).code ?? ""] ?? messageOf(error);
}

export function hasCode(error: unknown, ...codes: number[]): error is ApiError {
  return error instanceof ApiError && codes.includes(error.code);
}
