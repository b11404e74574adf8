// The soak's function has no reader and no timer, so this one runs beside it. A Gadget either copies the text of a
// ConfigMap to its status, or notes there that the time in its spec has come.
import { narrowedIfPossible } from "./narrowed.mjs";

const ConfigMap = { apiVersion: "v1", kind: "ConfigMap" };

const definition = {
  name: "follower",
  for: { apiVersion: "test.example.com/v1", kind: "Gadget" },
  watches: [{ kind: ConfigMap }],
  async reconcile({ spec: { reads, ringAt } }, ctx) {
    if (reads) {
      const text = (await ctx.get(ConfigMap, reads))?.data.text;
      ctx.condition({ type: "Found", status: text !== undefined, reason: "Read" });
      return { status: { text } };
    }
    const wait = ringAt - ctx.now().getTime();
    // A condition without a status is written in another way, so each alarm is written in both.
    ctx.condition({ type: "Waiting", status: wait > 0, reason: "Timer" });
    return wait > 0 ? { requeueAfter: wait } : { status: { rangFor: ringAt } };
  },
};

export default narrowedIfPossible(definition, { watches: [{ kind: ConfigMap, selector: "source" }] });
