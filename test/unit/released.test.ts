// This checkout reads the files and messages that the release wrote. The samples that need servers have a cluster test.
import { X509Certificate } from "node:crypto";
import { join } from "node:path";
import { expect, it } from "vitest";
import { readTeamsFile } from "../../functions/authorizer/teams/file.js";
import { expiryOf, renewed } from "../../shared/admission/certificates.js";
import { decodeEnvelope } from "../../shared/protocol/envelope.js";
import { newSeed } from "../../shared/adapters/nats/nkeys.js";
import { sampleJson, sampleObject, samplePath, sampleText, SITE } from "../released/samples.js";
import { sluice, tempDir } from "../support/index.js";

const YEAR_MS = 365 * 86_400_000;

async function replay(...flags: string[]) {
  const command = sluice(["replay", samplePath("capture.jsonl"), SITE, ...flags]);
  expect((await command.exited).code, command.output).toBe(0);
  return command;
}

it("the capture replays, and meets its saved expectation", async () => {
  const { output } = await replay("--expect", samplePath("expectation.json"));
  expect(output).not.toMatch(/warning/i);
});

it("sluice replay --json still prints every field, and takes the same events for echoes", async () => {
  const released = sampleText("replay.jsonl")
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line));
  const fieldsOf = (lines: any[]) =>
    new Set(lines.flatMap((line) => Object.keys(line).map((field) => `${line.type}.${field}`)));
  const eventsOf = (lines: any[]) => lines.filter(({ type }) => type === "event");
  const { logs } = await replay("--json");
  expect([...fieldsOf(logs)]).toEqual(expect.arrayContaining([...fieldsOf(released)]));
  expect(eventsOf(logs)).toMatchObject(eventsOf(released));
});

it.each(["teams.yaml", "forwarder-teams.yaml"])("the teams file loads: %s", async (name) => {
  const dir = tempDir({ [name]: sampleText(name), "shop.nk": newSeed(), "blog.nk": newSeed() });
  expect(await readTeamsFile(join(dir, name), { url: "nats://127.0.0.1:4222" })).toMatchObject([
    { name: "shop", members: [{ namespace: "shop", name: "reconciler" }] },
    { name: "blog", nats: { url: "nats://127.0.0.1:4223" } },
  ]);
});

it("the envelope is read whole", () => {
  expect(decodeEnvelope(sampleText("envelope.json"))).toMatchObject(sampleJson("envelope.json"));
});

it("the self-signed certificate is kept while it is good, and renewed under the same authority", async () => {
  const { metadata, data } = sampleObject("Secret", "gate-webhook-tls");
  const held = Object.fromEntries(Object.entries<string>(data).map(([key, value]) => [key, atob(value)]));
  const [host, issuedAt] = ["gate-webhook.home.svc", Date.parse(metadata.creationTimestamp)];
  expect(await renewed(held, host, issuedAt)).toEqual(held);

  const later = issuedAt + 5 * YEAR_MS;
  const { "tls.crt": fresh } = await renewed(held, host, later);
  expect(expiryOf(fresh)).toBeGreaterThan(later);
  expect(new X509Certificate(fresh).verify(new X509Certificate(held["ca.crt"]!).publicKey)).toBe(true);
});
