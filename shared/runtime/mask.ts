// An error, a traceback or a debug line may quote a Secret that the run has read, or has just made.
import { isSecret, type Manifest } from "../api/objects.js";
import { isRecord } from "../util/json.js";

/** Hiding shorter values would garble the text, and give them away by where it does. */
const MIN_LENGTH = 4;
/** How much of a value must end a message, to be taken for a quotation that was cut short. */
const MIN_CUT_LENGTH = 8;

export const MASK = "***";

/** Takes the values of the Secrets among `objects` out of a text: as base64, plain, escaped for JSON or a URL, or line by line. */
export function maskOf(objects: Manifest[]): (text: string) => string {
  const forms = formsOf(objects);
  return (text) => forms.reduce((left, form) => left.replaceAll(form, MASK), text);
}

/** As `maskOf`, for a message that has been cut to a length, perhaps in the middle of a value. */
export function cutMaskOf(objects: Manifest[]): (message: string) => string {
  const [forms, mask] = [formsOf(objects), maskOf(objects)];
  return (message) => {
    const cut = cutQuotation(message, forms);
    return cut ? mask(message.slice(0, cut.at)) + MASK : mask(message);
  };
}

/** The longest end of `message` that is the start of one of `values`. */
export function cutQuotation(
  message: string,
  values: Iterable<string>,
): { at: number; value: string } | undefined {
  let found;
  for (const value of values) {
    if (value.length <= MIN_CUT_LENGTH) continue;
    const start = value.slice(0, MIN_CUT_LENGTH);
    let at = message.indexOf(start);
    while (at >= 0 && !value.startsWith(message.slice(at))) at = message.indexOf(start, at + 1);
    if (at >= 0 && at < (found?.at ?? Infinity)) found = { at, value };
  }
  return found;
}

function formsOf(objects: Manifest[]): string[] {
  return objects
    .filter(isSecret)
    .flatMap(({ data, stringData }) => [
      ...valuesOf(data).map((value) => Buffer.from(value, "base64")),
      ...valuesOf(stringData).map((value) => Buffer.from(value)),
    ])
    .flatMap((bytes) => {
      const value = bytes.toString();
      const lines = value.split("\n").map((line) => line.trim());
      return [
        bytes.toString("base64"),
        JSON.stringify(value).slice(1, -1),
        encodeURIComponent(value),
        ...lines,
      ];
    })
    .filter(({ length }) => length >= MIN_LENGTH)
    .sort((a, b) => b.length - a.length);
}

function valuesOf(field: unknown): string[] {
  return Object.values(isRecord(field) ? field : {}).filter((value) => typeof value === "string");
}
