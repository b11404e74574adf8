import { pbkdf2Sync, X509Certificate } from "node:crypto";
import { join } from "node:path";
import { replay } from "kube-sluice/testing";
import { expect, it } from "vitest";
import { Deployment, Service, StatefulSet, threeTeams } from "../support/eck.js";
import { liveWrites, replayedWrites } from "../support/fidelity.js";
import { admin, consistently, eventually, node, Secret, sluice, tempDir } from "../support/index.js";

const uids = (objects: any[]) => objects.map(({ metadata }) => metadata.uid);

it(
  "connects team B's Kibana to team A's Elasticsearch for just as long as A allows it",
  { timeout: 300_000 },
  async () => {
    const eck = await threeTeams(admin);
    const { a, b, api, kibana, values } = eck;
    const deployment = { ...Deployment, namespace: b, name: "dashboards-kb" };
    const cleanedUp = () =>
      eventually(async () => {
        expect(await eck.credentials()).toEqual([]);
        expect(await eck.users()).toEqual(["admin"]);
      });

    // Every message in team B's account, from before anything runs.
    const teamB = await eck.teams.client("kibana");
    const heard: { subject: string; text: string }[] = [];
    teamB.connection.subscribe(">", {
      callback: (_, message) => heard.push({ subject: message.subject, text: message.string() }),
    });
    await teamB.connection.flush();
    eck.start();

    // Without the permission, the answer is the same whether or not the Elasticsearch exists.
    await eck.apply("kibana.yaml");
    const refusal = await eck.reaches("NotAllowed");
    expect(refusal).toMatchObject({
      status: "False",
      message: `ServiceAccount kibana may not get Elasticsearch ${a}/logs`,
    });
    const permission = await eck.apply("permission.yaml");
    expect(await eck.reaches("Missing")).toMatchObject({ status: "False" });
    await admin.delete(permission);
    await eck.reaches("NotAllowed");
    await eck.apply("elasticsearch.yaml");
    await eventually(async () => expect((await admin.get(eck.elasticsearch)).status.url).toBeDefined());
    const reviews = () => api.association.requests("POST", `${a}/localsubjectaccessreviews`).length;
    const reviewed = reviews();
    await eventually(() => reviews() > reviewed + 1);
    expect(await eck.condition("Associated")).toEqual(refusal);
    expect(api.association.writes("/secrets")).toEqual([]);
    await eventually(async () => expect((await eck.condition("Ready")).reason).toBe("NotAssociated"));
    expect(await admin.find(deployment)).toBeUndefined();

    // With it, a gets the hash, and b the password and the CA.
    await eck.apply("permission.yaml");
    expect(await eck.reaches("Established")).toMatchObject({ status: "True" });
    const { username, password, url } = await values(b, "dashboards-kb-login");
    const { hash } = await values(a, username!);
    const [, rounds, salt, key] = /^\{PBKDF2\}(\d+)\$(.{44})\$(.+)$/.exec(hash!)!;
    expect(
      pbkdf2Sync(password!, Buffer.from(salt!, "base64"), Number(rounds), 32, "sha512").toString("base64"),
    ).toBe(key);
    await eventually(async () =>
      expect((await values(a, "logs-es-realm")).users).toContain(`${username}:${hash}\n`),
    );
    const secretsOfA = await Promise.all(
      (await admin.list(Secret, a)).map(({ metadata }) => values(a, metadata.name)),
    );
    expect(JSON.stringify(secretsOfA)).not.toContain(password);
    const trusted = async () => {
      const copy = await values(b, "dashboards-kb-ca");
      expect(Object.keys(copy)).toEqual(["ca.crt"]);
      const ca = new X509Certificate(copy["ca.crt"]!);
      const served = new X509Certificate((await values(a, "logs-es-tls"))["tls.crt"]!);
      expect(served.checkIssued(ca) && served.verify(ca.publicKey)).toBe(true);
      expect(served.checkHost(new URL(url!).hostname)).toBeDefined();
      return ca.fingerprint256;
    };
    const firstCa = await trusted();

    // Kibana deploys, and two functions share its status.
    // A soft-owned Secret is written twice, and a run in between makes a template that the next one replaces.
    const { spec, metadata } = await eventually(async () => {
      const secrets = ["login", "ca"].map((name) =>
        admin.get({ ...Secret, namespace: b, name: `dashboards-kb-${name}` }),
      );
      const versions = (await Promise.all(secrets)).map((one) => one.metadata.resourceVersion);
      const deployed = await admin.get(deployment);
      expect(Object.values(deployed.spec.template.metadata.annotations)).toEqual([versions.join()]);
      return deployed;
    });
    expect(spec.template.spec).toMatchObject({
      serviceAccountName: "kibana",
      volumes: [{ secret: { secretName: "dashboards-kb-ca" } }],
    });
    expect(JSON.stringify(spec)).toContain("dashboards-kb-login");
    const pods = { replicas: 1, updatedReplicas: 1, readyReplicas: 1, availableReplicas: 1 };
    await admin.patch(deployment, { status: { observedGeneration: metadata.generation, ...pods } }, "status");
    await eventually(async () => expect((await eck.condition("Ready")).status).toBe("True"));
    expect((await admin.get(kibana)).status).toMatchObject({
      url: `http://dashboards-kb.${b}.svc:5601`,
      elasticsearch: url,
    });
    expect((await eck.condition("Associated")).status).toBe("True");

    // No ownerReference crosses a namespace.
    const everything = async (namespace: string) =>
      (
        await Promise.all(
          [Secret, Service, StatefulSet, Deployment].map((kind) => admin.list(kind, namespace)),
        )
      ).flat();
    for (const primary of [eck.elasticsearch, kibana]) {
      const owners = (await everything(primary.namespace)).flatMap(
        ({ metadata }) => metadata.ownerReferences ?? [],
      );
      expect(new Set(owners.map(({ uid }) => uid))).toEqual(new Set(uids([await admin.get(primary)])));
    }
    expect((await eck.credentials()).map(({ metadata }) => metadata.ownerReferences)).toEqual(
      Array(3).fill(undefined),
    );
    expect(await admin.list(StatefulSet, a)).toHaveLength(1);

    // Converged, it goes on asking for the permission and writes nothing.
    const writes = () => Object.values(api).flatMap((proxy) => proxy.writes(/(?<!accessreviews)$/)).length;
    const [written, asked] = [writes(), reviews()];
    await eventually(() => reviews() > asked + 3);
    expect(writes()).toBe(written);

    // Each team can take its own part home, and a replay comes to the same last writes.
    const conditions = { elasticsearch: "Ready", kibana: "Ready", association: "Associated" };
    await Promise.all(
      Object.entries(conditions).map(async ([team, condition]) => {
        const capture = join(tempDir(), "story.jsonl.gz");
        await sluice(["record", "--since", "1h", "--out", capture], eck.teams.env(team)).exited;
        const { default: fn } = await import(`../../functions/${team}/index.ts`);
        const { runs, unsettled } = await replay(capture, fn, { can: true });
        const live = Object.fromEntries(liveWrites(api[team], condition));
        expect(Object.keys(live).length).toBeGreaterThan(2);
        expect(Object.fromEntries(replayedWrites(runs, condition))).toEqual(live);
        expect(unsettled).toEqual([]);
      }),
    );

    // A new CA changes the pod template, and not the password.
    await admin.delete({ ...Secret, namespace: a, name: "logs-es-signer" });
    await eventually(async () => expect(await trusted()).not.toBe(firstCa));
    await eventually(async () =>
      expect((await admin.get(deployment)).spec.template).not.toEqual(spec.template),
    );
    expect((await values(b, "dashboards-kb-login")).password).toBe(password);

    // Forbidden deletes nothing, and heals.
    const before = uids(await eck.credentials());
    await admin.delete(eck.associationBinding);
    expect(await eck.reaches("Forbidden")).toMatchObject({ status: "Unknown" });
    await consistently(async () => expect(uids(await eck.credentials())).toEqual(before));
    await eck.grant();
    await eck.reaches("Established");

    // Nor is a review that fails a refusal.
    let failed = 0;
    const status = { allowed: false, evaluationError: "the webhook is down" };
    const mend = api.association.intercept((call) => {
      if (!call.path.endsWith("accessreviews")) return;
      if (failed++ % 2) call.respond(500);
      else call.respond(201, { metadata: {}, status });
    });
    await eventually(() => failed > 4);
    mend();
    expect(uids(await eck.credentials())).toEqual(before);
    expect(api.association.requests("DELETE")).toEqual([]);

    // Removing the reference cleans up both sides ...
    await admin.patch(kibana, { spec: { elasticsearchRef: null } });
    await eck.reaches("NoReference");
    await cleanedUp();
    await eventually(async () =>
      expect((await admin.get(deployment)).spec.template.spec.volumes).toBeUndefined(),
    );
    expect((await admin.get(kibana)).status.elasticsearch).toBeUndefined();

    // ... as does removing the permission, be it the binding or its Role ...
    for (const kind of ["RoleBinding", "Role"]) {
      await eck.associate();
      expect((await values(b, "dashboards-kb-login")).password).not.toBe(password);
      await eventually(async () => expect(await eck.users()).toContain(username));
      await admin.delete({ ...permission, kind });
      await eck.reaches("NotAllowed");
      await cleanedUp();
    }

    // ... and removing the Kibana.
    await eck.associate();
    await eventually(async () => expect(await eck.users()).toContain(username));
    const objectsOfA = uids([await admin.get(eck.elasticsearch), ...(await everything(a))]);
    await admin.delete(kibana);
    await cleanedUp();

    // Team B's account never held anything of a's, nor any secret value.
    await teamB.connection.flush();
    const events = heard.filter(({ subject }) => subject.startsWith("events."));
    expect(new Set(events.map(({ subject }) => subject.split(".")[1]))).toEqual(new Set([b]));
    const all = heard.map(({ text }) => text).join("\n");
    expect(all).toContain("dashboards-kb-login");
    for (const text of [...objectsOfA, "logs-es-realm", password!, btoa(password!), key!, btoa(hash!)])
      expect(all.includes(text), text).toBe(false);
    expect(api.kibana.requests(undefined, `/namespaces/${a}/`)).toEqual([]);
  },
);

it("says forbidden, not missing, of a namespace that it cannot read, and follows it once it can", async () => {
  const eck = await threeTeams(admin);
  const { a, b } = eck;
  await admin.delete(eck.associationBinding);
  // So long that only a change can wake the Kibana.
  eck.start({ ASSOCIATION_RECHECK: "1h" });
  for (const file of ["permission.yaml", "elasticsearch.yaml", "kibana.yaml"]) await eck.apply(file);
  expect((await eck.reaches("Forbidden")).message).toMatch(
    new RegExp(`cannot get resource "elasticsearches".*${a}`),
  );
  expect(await eck.credentials()).toEqual([]);

  await eck.grant();
  await eck.reaches("Established");
  await eventually(() => admin.get({ ...Deployment, namespace: b, name: "dashboards-kb" }));

  const before = await eck.values(b, "dashboards-kb-ca");
  await admin.delete({ ...Secret, namespace: a, name: "logs-es-signer" });
  await eventually(async () => expect(await eck.values(b, "dashboards-kb-ca")).not.toEqual(before));
  await admin.delete(eck.elasticsearch);
  await eck.reaches("Missing");
  await eventually(async () => expect(await eck.credentials()).toEqual([]));
});

it("plays the demo to its end", { timeout: 300_000 }, async () => {
  const demo = node(["dist/infra/demo/main.js"]);
  expect(await demo.exited).toEqual({ code: 0, signal: null });
  expect(demo.stdout).toContain("ok  nothing of a's");
  expect(demo.stderr).toBe("");
});
