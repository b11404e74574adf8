// OpenTelemetry traces, as an OTLP receiver gets them from real processes.
import { once } from "node:events";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { expect, it } from "vitest";
import { wantsTraces } from "../../infra/cli/tracing.js";
import { cleanup } from "../support/cleanup.js";
import { admin, eventually, Secret, system } from "../support/index.js";

async function receiver(status = 200) {
  const requests: { type?: string; key?: unknown; body: string }[] = [];
  const server = createServer(async (request, response) => {
    const { "content-type": type, "x-key": key } = request.headers;
    requests.push({ type, key, body: await text(request) });
    response.writeHead(status).end();
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  cleanup(() => void server.close().closeAllConnections());
  const valuesOf = (attributes) =>
    Object.fromEntries(attributes.map(({ key, value }) => [key, Object.values(value)[0]]));
  return {
    url: `http://127.0.0.1:${(server.address() as any).port}`,
    requests,
    spans: () =>
      requests
        .filter(({ type }) => type === "application/json")
        .flatMap(({ body }) => JSON.parse(body).resourceSpans)
        .flatMap(({ resource, scopeSpans }) =>
          scopeSpans[0].spans.map((span) => ({
            ...span,
            ...valuesOf(span.attributes),
            ...valuesOf(resource.attributes),
          })),
        ),
  };
}

const FUNCTION = `
export default defineFunction({
  name: "echo",
  for: Widget,
  owns: [ConfigMap],
  watches: [{ kind: Secret }],
  async reconcile({ metadata: { name }, spec }, ctx) {
    const login = await ctx.get(Secret, { name: "login" });
    const password = atob(login.data.password);
    await ctx.effect("connect as " + password, () => {
      if (spec.fails) throw new TerminalError(password + " is wrong");
    });
    await ctx.apply({ ...ConfigMap, metadata: { name }, data: { from: login.metadata.resourceVersion } });
    ctx.log.info("connected");
    return { status: { from: login.metadata.resourceVersion } };
  },
});`;

it("one trace follows a change from the watch to each call and effect, with its id in the log and no secret value", async () => {
  const [sys, collector] = await Promise.all([system(), receiver()]);
  const login = (password: string) =>
    admin.apply({ ...Secret, metadata: { name: "login", namespace: sys.ns }, stringData: { password } });
  await login("first-password");
  const { worker } = await sys.start(FUNCTION, {
    OTEL_EXPORTER_OTLP_ENDPOINT: collector.url,
    OTEL_EXPORTER_OTLP_PROTOCOL: "http/json",
    OTEL_EXPORTER_OTLP_HEADERS: "x-key=open",
    OTEL_RESOURCE_ATTRIBUTES: "deployment.environment.name=test",
    OTEL_BSP_SCHEDULE_DELAY: "100",
  });
  await sys.idle();
  await sys.widget("a");
  await sys.idle();
  // This change reaches its key through WORK, where the first took the shortcut.
  await login("second-password");
  await sys.idle();

  for (const kind of ["Widget.test.example.com", "Secret"]) {
    const { traceId, lines } = await eventually(() => {
      const spans = collector.spans();
      const nameOf = (id) => spans.find(({ spanId }) => spanId === id)?.name;
      const { traceId } = spans.find(
        ({ name, parentSpanId }) => name === "queue echo" && nameOf(parentSpanId) === `watch ${kind}`,
      );
      const lines = spans
        .filter((span) => span.traceId === traceId)
        .map((span) => `${span["service.name"]}: ${nameOf(span.parentSpanId) ?? ""} > ${span.name}`);
      expect(lines).toContain("echo: queue echo > run echo");
      return { traceId, lines };
    });
    expect(lines).toEqual(
      expect.arrayContaining([
        `sluice-forwarder:  > watch ${kind}`,
        "echo: run echo > get Secret",
        "echo: run echo > effect connect as ***",
        "echo: run echo > apply ConfigMap",
        "echo: run echo > apply Widget.test.example.com/status",
      ]),
    );
    const logged = () => worker.logsMatching(({ trace_id }) => trace_id === traceId).map(({ msg }) => msg);
    await eventually(() => expect(logged()).toEqual(["connected", "reconciled"]));
  }

  await sys.widget("a", { fails: true });
  await eventually(() =>
    collector.spans().some(({ name, status }) => name === "run echo" && status.message === "*** is wrong"),
  );
  expect(collector.spans()[0]).toMatchObject({ "deployment.environment.name": "test" });
  expect(collector.requests[0]!.key).toBe("open");
  expect(JSON.stringify(collector.requests)).not.toMatch(/-password|process\.command/);
});

it("speaks protobuf by default, exports at its end, and runs on while a collector refuses", async () => {
  const [sys, collector, broken] = await Promise.all([system(), receiver(), receiver(500)]);
  await admin.apply({
    ...Secret,
    metadata: { name: "login", namespace: sys.ns },
    stringData: { password: "first-password" },
  });
  const forwarder = sys.forwarder({
    OTEL_EXPORTER_OTLP_ENDPOINT: broken.url,
    OTEL_BSP_SCHEDULE_DELAY: "100",
  });
  const worker = sys.worker(FUNCTION, {
    OTEL_EXPORTER_OTLP_ENDPOINT: collector.url,
    OTEL_SERVICE_NAME: "shop-operator",
    OTEL_BSP_SCHEDULE_DELAY: "3600000",
  });
  await sys.idle();
  await sys.widget("a");
  await Promise.all([
    worker.waitForLog(/^reconciled$/),
    forwarder.waitForLog("traces could not be exported"),
  ]);
  expect([(await worker.stop()).code, (await forwarder.stop()).code]).toEqual([0, 0]);
  await eventually(() => collector.requests.length > 0);
  expect(collector.requests).toMatchObject([
    { type: "application/x-protobuf", body: expect.stringContaining("shop-operator") },
  ]);
});

it.each([
  [{}, false],
  [{ OTEL_SERVICE_NAME: "shop", OTEL_EXPORTER_OTLP_ENDPOINT: " " }, false],
  [{ OTEL_EXPORTER_OTLP_TRACES_ENDPOINT: "http://collector" }, true],
  [{ OTEL_TRACES_EXPORTER: "console" }, true],
  [{ OTEL_EXPORTER_OTLP_ENDPOINT: "http://collector", OTEL_TRACES_EXPORTER: "none" }, false],
  [{ OTEL_EXPORTER_OTLP_ENDPOINT: "http://collector", OTEL_SDK_DISABLED: "TRUE" }, false],
])("with %j, the SDK is loaded: %s", (env, wanted) => expect(wantsTraces(env)).toBe(wanted));
