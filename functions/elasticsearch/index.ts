// An Elasticsearch is a StatefulSet behind a Service, with a CA, an administrator and a list of users of its own.
import { childName, defineFunction, TerminalError } from "kube-sluice";
import { authority, nodeCertificate } from "./certificates.js";
import { Elasticsearch, publicCaName } from "./kind.js";
import { nodesSpec, StatefulSet } from "./nodes.js";
import { hashPassword, listUsers, newPassword, realmFiles, Secret, valuesOf } from "./users.js";

const Service = { apiVersion: "v1", kind: "Service" } as const;

/** Kubernetes makes a label of a StatefulSet's name and a hash. With a longer name, no pod can be created. */
const LONGEST_STATEFUL_SET = 52;

export default defineFunction({
  name: "elasticsearch",
  for: Elasticsearch,
  owns: [Secret, Service, StatefulSet],
  // Soft-owned Secrets are Sluice's to delete, not the garbage collector's.
  rights: [{ kind: Secret, verbs: ["delete"] }],

  async reconcile(elasticsearch, ctx) {
    const { metadata, spec } = elasticsearch;
    const named = (suffix: string): string => childName(metadata.name, suffix);
    const name = named("es");
    if (name.length > LONGEST_STATEFUL_SET)
      throw new TerminalError(`the name is too long: ${name} has over ${LONGEST_STATEFUL_SET} characters`);
    const host = `${name}.${metadata.namespace}.svc`;
    const labels = { "search.example.com/elasticsearch": name };

    const read = async (name: string) => valuesOf(await ctx.get(Secret, { name }));
    const write = (name: string, stringData: Record<string, string>, owner?: "soft") =>
      ctx.apply({ ...Secret, metadata: { name, labels }, stringData }, { owner });

    const [signer, tls, admin, realm] = [
      named("es-signer"),
      named("es-tls"),
      named("es-admin"),
      named("es-realm"),
    ];
    const ca = await authority(await read(signer), name, ctx.now());
    await write(signer, ca);
    const certificate = await nodeCertificate(await read(tls), ca, host, ctx.now());
    await write(tls, { ...certificate, "ca.crt": ca["tls.crt"] });

    // People copy these two to their clients. A copied ownerReference would get the copy deleted, so they have none.
    const password = (await read(admin)).password || newPassword();
    await write(admin, { username: "admin", password }, "soft");
    await write(publicCaName(metadata.name), { "ca.crt": ca["tls.crt"] }, "soft");

    const hash = await hashPassword(password, (await read(realm)).users?.match(/^admin:(.*)/)?.[1]);
    // Secrets are in `owns`, so a change to this list wakes the function.
    const users = await listUsers(ctx, metadata.name);
    await write(realm, realmFiles([{ name: "admin", role: "superuser", hash }, ...users]));

    await ctx.apply({
      ...Service,
      metadata: { name, labels },
      // Nodes find each other by this name, before they are ready.
      spec: { clusterIP: "None", publishNotReadyAddresses: true, selector: labels, ports: [{ port: 9200 }] },
    });
    const nodes = await ctx.apply({
      ...StatefulSet,
      metadata: { name, labels },
      spec: nodesSpec(elasticsearch, { name, labels, tls, realm }),
    });

    const ready = nodes.status?.readyReplicas ?? 0;
    ctx.condition({
      type: "Ready",
      status: ready >= spec.nodes,
      reason: ready >= spec.nodes ? "Available" : "Starting",
      message: `${ready} of ${spec.nodes} nodes are ready`,
    });
    // Certificates are renewed a month before they expire.
    return { status: { url: `https://${host}:9200` }, requeueAfter: "1d" };
  },
});
