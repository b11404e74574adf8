import { hash } from "node:crypto";
import { stringifyExact } from "./exact-json.js";

/** 96 bits of SHA-256, in characters that suit a NATS subject. */
export function digest(text: string | Buffer): string {
  return hash("sha256", text, "base64url").slice(0, 16);
}

export function digestJson(value: unknown): string {
  return digest(stringifyExact(value ?? null));
}
