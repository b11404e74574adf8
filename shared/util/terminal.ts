// Other people's text, made safe to print.
import { stringifyExact } from "./exact-json.js";

/** Control and formatting characters could move the cursor, or reorder a line. */
export function plain(text: string, limit = 400): string {
  const line = text.replace(/[\p{C}\p{Zl}\p{Zp}]/gu, " ").trimEnd();
  return line.length > limit ? `${line.slice(0, limit)}...` : line;
}

const MAX_MESSAGE_LENGTH = 2000;

/** For a message of several lines: runs of white space and control characters become one space. */
export function oneLine(text: string): string {
  const line = text.replace(/[\s\p{Cc}]+/gu, " ").trim();
  return line.length > MAX_MESSAGE_LENGTH ? `${line.slice(0, MAX_MESSAGE_LENGTH)}...` : line;
}

const escaped = (text: string): string =>
  text.replace(/[^]/g, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`);

/** Writes control and formatting characters, but for a line feed, as the escapes that JSON and JavaScript share. */
export const escapeControls = (text: string): string => text.replace(/[^\P{C}\n]|[\p{Zl}\p{Zp}]/gu, escaped);

/** JSON.stringify alone lets through characters that steer a terminal. */
export function safeJson(value: unknown, indent?: number): string {
  const text = stringifyExact(value, indent);
  return /[\u007f-\uffff]/.test(text) ? escapeControls(text) : text;
}

export const counted = (count: number, noun: string): string => `${count} ${noun}${count === 1 ? "" : "s"}`;
