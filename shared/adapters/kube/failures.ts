// Turns the API server's refusals into errors that say what the caller should do.
import { ApiError, InvalidError, KindMissingError, NotAuthorizedError } from "../../api/errors.js";
import { oneLine } from "../../util/terminal.js";

/** The parts of a metav1.Status that are read here. */
export interface Status {
  code?: number;
  reason?: string;
  message?: string;
  details?: { name?: string; causes?: { field?: string; reason?: string }[] };
}

/** A disruption budget refused an eviction. Its code is 429, but it is an answer and not throttling. */
export class BudgetError extends ApiError {}

export const isFromBudget = ({ code, details }: Status): boolean =>
  code === 429 && (details?.causes?.some(({ reason }) => reason === "DisruptionBudget") ?? false);

const FROM_AUTHORIZER = /forbidden: User ".*" cannot \S+ (resource|path) "/;

/** The API server's own refusals for a quota, and for a namespace that is being deleted. A webhook's start otherwise. */
const QUOTES_NO_VALUE =
  /^secrets "[^"]*" is forbidden: (exceeded quota|failed quota|status unknown for quota|unable to create new content)/;

/** Throttling, unknown paths and proxies answer with plain text instead of a Status. */
export function statusOf(code: number, body: string): Status {
  try {
    return { message: body, ...(JSON.parse(body) as Status), code };
  } catch {
    return { message: body, code };
  }
}

/** `action` reads like "get ConfigMap default/a". With `confidential`, nothing that was sent can show. */
export function refusal(action: string, status: Status, confidential = false): Error {
  const { code = 500, reason = "", message = "", details } = status;
  const line = (text: string): string => oneLine(`cannot ${action}: ${text}`);
  if (code === 403 && FROM_AUTHORIZER.test(message)) return new NotAuthorizedError(line(message));
  // A 404 for an object, or for its namespace, names it.
  if (code === 404 && !details?.name)
    return new KindMissingError(line("the API server does not serve this kind"));

  let text = message;
  if (code === 401) text = "the API server does not accept the credentials";
  else if (code === 404 && confidential) text = `"${details?.name}" not found`;
  else if (confidential && !(code === 403 && QUOTES_NO_VALUE.test(message))) {
    const causes = (details?.causes ?? []).map(({ field, reason }) => `${field ?? ""} ${reason ?? ""}; `);
    text = `${causes.join("")}the API server's message is withheld, as it may quote the Secret`;
  }
  const summary = `${line(text)} (${code}${reason && ` ${reason}`})`;
  if (isFromBudget(status)) return new BudgetError(summary, code, reason);
  if (code !== 422) return new ApiError(summary, code, reason);
  return new InvalidError(summary, reason, details?.causes?.map(({ field }) => field ?? "") ?? []);
}
