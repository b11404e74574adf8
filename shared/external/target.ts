// What answers an external function's requests.

export interface Program {
  /** The program and its arguments. No shell reads them. */
  command: readonly string[];
  /** Where it runs, and where its relative paths start: `new URL(".", import.meta.url)`, or an absolute path. */
  directory: URL | string;
  /** Files and folders, besides those in `command`, whose change makes every key run again. */
  files?: readonly string[];
  /** Its variables. Of the worker's it gets only PATH, HOME, TZ, LANG and LC_ALL. */
  env?: Record<string, string | undefined>;
}

export interface Endpoint {
  /** Gets each request as a POST. */
  url: string;
  headers?: Record<string, string>;
}
