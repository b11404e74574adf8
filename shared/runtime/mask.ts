// An error, a traceback or a debug line may quote a Secret that the run has read, or has just made.
import { isSecret, type Manifest } from "../api/objects.js";
import { isRecord } from "../util/json.js";

/** Hiding shorter values would garble the text, and give them away by where it does. */
const MIN_LENGTH = 4;

export const MASK = "***";

/** Takes the values of the Secrets among `objects` out of a text: as base64, plain, escaped for JSON, or line by line. */
export function maskOf(objects: Manifest[]): (text: string) => string {
  const forms = objects
    .filter(isSecret)
    .flatMap(({ data, stringData }) => [
      ...valuesOf(data).map((value) => Buffer.from(value, "base64")),
      ...valuesOf(stringData).map((value) => Buffer.from(value)),
    ])
    .flatMap((bytes) => {
      const value = bytes.toString();
      const lines = value.split("\n").map((line) => line.trim());
      return [bytes.toString("base64"), JSON.stringify(value).slice(1, -1), ...lines];
    })
    .filter(({ length }) => length >= MIN_LENGTH)
    .sort((a, b) => b.length - a.length);
  return (text) => forms.reduce((left, form) => left.replaceAll(form, MASK), text);
}

function valuesOf(field: unknown): string[] {
  return Object.values(isRecord(field) ? field : {}).filter((value) => typeof value === "string");
}
