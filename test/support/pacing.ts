// Ways for a test to decide when things happen: holding a function's run, or a watch's events.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { apiProxy } from "./cluster.js";
import { tempDir } from "./cleanup.js";

/** With `source` in a function file, `await gate(ctx, name)` logs "at gate NAME" and waits for `open(name)`. */
export function gates() {
  const dir = tempDir();
  return {
    source: `
      import { existsSync } from "node:fs";
      async function gate(ctx, name) {
        ctx.log.info("at gate " + name);
        while (!existsSync(${JSON.stringify(dir)} + "/" + name)) await sleep(10);
      }`,
    open: (name: string) => writeFileSync(join(dir, name), ""),
  };
}

/** A proxy for a forwarder. Between `hold` and `resume`, watch events of one resource wait for `deliver`. */
export async function laggingWatch(resource: string) {
  const proxy = await apiProxy();
  const held: (() => void)[] = [];
  let holding = false;
  proxy.intercept((call) => {
    if (!call.watch || !call.path.endsWith(`/${resource}`)) return;
    call.mapEvent = (event) => {
      if (!holding) return event;
      if (event.type !== "BOOKMARK") held.push(() => call.send(event));
    };
  });
  const deliver = (count: number) => held.splice(0, count).forEach((send) => send());
  return {
    kubeconfig: proxy.kubeconfig,
    watching: () => proxy.watches(`/${resource}`).length > 0,
    hold: () => void (holding = true),
    deliver,
    resume() {
      deliver(held.length);
      holding = false;
    },
  };
}
