// A value arrives as it was written, or an error names the field.
import { beforeAll, expect, it } from "vitest";
import { parseExact, stringifyExact } from "../../shared/util/exact-json.js";
import { admin, cluster, eventually, Gadget, system, uniqueName, Widget } from "../support/index.js";
import { connect, write } from "../support/kube.js";

let sys;
beforeAll(async () => {
  sys = await system();
  await sys.start(`
    const cases = {
      async copied({ metadata, spec: { id, child } }, ctx) {
        await ctx.apply({ ...Gadget, metadata: { name: child }, spec: { id } }, { owner: "none" });
        return { status: { id, text: String(id) } };
      },
      lossy: () => ({ status: { ratios: [1, 0 / 0] } }),
      added: ({ spec }) => ({ status: { id: spec.ids[0] + 1 } }),
    };
    export default defineFunction({
      name: "values",
      for: Widget,
      reconcile: (widget, ctx) => cases[widget.metadata.name](widget, ctx),
    });`);
});

it("JSON keeps an integer's digits, wherever it stands, and leaves text alone", () => {
  const text =
    '{"a":[-9223372036854775807,1e+21,0.12345678901234568,9007199254740991],"b":"1234567890123456789\\""}';
  expect(parseExact(text)).toEqual({
    a: [-9223372036854775807n, 1e21, 0.12345678901234568, 2 ** 53 - 1],
    b: '1234567890123456789"',
  });
  expect(stringifyExact(parseExact(text))).toBe(text);
});

it("a 64-bit integer goes from a spec to a child and to the status, and an edit of its last digits wakes the key", async () => {
  const kube = await connect(cluster.kubeconfig);
  const child = await admin.create({ ...Gadget, metadata: { name: uniqueName() } });
  for (const id of [1234567890123456789n, 1234567890123456790n]) {
    const metadata = { name: "copied", namespace: sys.ns };
    const widget = await kube.apply({ ...Widget, metadata, spec: { id, child: child.metadata.name } }, write);
    await eventually(async () => (await admin.get(widget)).status?.text === `${id}`);
    expect((await kube.get({ ...Widget, ...metadata }))!.status).toMatchObject({ id });
    expect((await kube.get({ ...Gadget, namespace: "", name: child.metadata.name }))!.spec).toEqual({ id });
  }
});

it("a value that JSON cannot hold fails, and names the field", async () => {
  const widget = await sys.widget("lossy");
  await eventually(() =>
    expect(sys.runs("lossy")[0].msg).toMatch(/^failed: ratios\[1\] of the status is NaN/),
  );
  await admin.delete(widget);
});

it("arithmetic that would round one fails, and names the field", async () => {
  const kube = await connect(cluster.kubeconfig);
  const metadata = { name: "added", namespace: sys.ns };
  const widget = await kube.apply({ ...Widget, metadata, spec: { ids: [1234567890123456789n] } }, write);
  await eventually(() =>
    expect(sys.runs("added")[0].msg).toMatch(/^failed: .* spec\.ids\[0\] of Widget.*added$/),
  );
  await admin.delete(widget);
});
