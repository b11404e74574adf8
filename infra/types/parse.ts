import { z } from "zod";

/** Parses the part of a CRD at `path`. An error names the field from the top of the CRD. */
export function parseAt<T>(path: PropertyKey[], schema: z.ZodType<T>, value: unknown): T {
  const { data, error } = schema.safeParse(value);
  if (!error) return data;
  const issue = error.issues[0]!;
  throw new Error(`${z.core.toDotPath([...path, ...issue.path])} ${issue.message}`);
}
