import { plain } from "../../shared/util/terminal.js";

/** A table's lines. Its cells may be other people's text. */
export function columns(rows: string[][]): string[] {
  const widths = rows[0]?.map((_, column) => Math.max(...rows.map((row) => plain(row[column] ?? "").length)));
  return rows.map((row) =>
    row
      .map((cell, column) => plain(cell).padEnd(widths?.[column] ?? 0))
      .join("  ")
      .trimEnd(),
  );
}
