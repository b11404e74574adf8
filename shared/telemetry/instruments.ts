// The two ways in which a metric is made. Only a process that serves metrics loads this, and so prom-client.
import { Counter, Gauge, type Registry } from "prom-client";

export type Labels = Record<string, string>;
export type Sample = [labels: Labels, value: number];

/** In seconds. */
export const BUCKETS = [0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300, 1800];

export function counter(registry: Registry, name: string, help: string, labelNames: string[]): Counter {
  return new Counter({ name, help, labelNames, registers: [registry] });
}

/** Read anew for each scrape, so that a series ends with its subject. Samples with the same labels add up. */
export function gauge(
  registry: Registry,
  name: string,
  help: string,
  labelNames: string[],
  read: () => Sample[] | Promise<Sample[]>,
): void {
  new Gauge({
    name,
    help,
    labelNames,
    registers: [registry],
    async collect() {
      const samples = await read();
      this.reset();
      for (const [labels, value] of samples) this.inc(labels, value);
    },
  });
}
