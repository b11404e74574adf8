// One line on a terminal that says how far a command has come. A pipe or a file gets none.

const CLEAR_LINE = "\r\u001b[K";

export class Progress {
  #shown = "";

  constructor(private readonly stream: { isTTY?: boolean; write(text: string): unknown }) {}

  /** "" clears the line. */
  show(text: string): void {
    if (this.stream.isTTY && text !== this.#shown) this.stream.write(CLEAR_LINE + text);
    this.#shown = text;
  }
}
