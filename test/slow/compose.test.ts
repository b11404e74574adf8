import { execFileSync, spawnSync } from "node:child_process";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { nkeyAuthenticator } from "nats";
import { beforeAll, describe, expect, it } from "vitest";
import { parse } from "yaml";
import { findPrograms } from "../../infra/local/install/index.js";
import { IMAGE, mapped, program } from "../support/containers.js";
import {
  cluster,
  eventually,
  freePort,
  natsClient,
  node,
  type Process,
  ROOT,
  sluice,
  tempDir,
} from "../support/index.js";

const FILE = join(ROOT, "docker-compose.yml");
const { services, volumes } = parse(readFileSync(FILE, "utf8"), { merge: true });
const TEAMS = ["team-a", "team-b"];

describe("docker-compose.yml", () => {
  it("is valid for Compose, which reads in it what these tests do", ({ skip }) => {
    const compose = spawnSync("docker-compose", ["-f", FILE, "config", "--format=json"], {
      encoding: "utf8",
    });
    skip(compose.error !== undefined, "docker-compose is not on PATH");
    expect(compose).toMatchObject({ status: 0, stderr: "" });
    const read = JSON.parse(compose.stdout).services;
    expect(Object.keys(read).sort()).toEqual(Object.keys(services).sort());
    for (const [name, { command, environment = {}, depends_on = {} }] of Object.entries<any>(services))
      expect({ environment: {}, depends_on: {}, ...read[name] }).toMatchObject({
        command,
        environment,
        depends_on,
      });
  });

  it("publishes only the API server, on loopback, and keeps the teams away from etcd", () => {
    const all = Object.entries<any>(services);
    expect(all.flatMap(([, { ports = [] }]) => ports)).toEqual(["127.0.0.1:16443:6443"]);
    expect(services.etcd.networks).toEqual(["storage"]);
    const beside = all.filter(([, { networks }]) => networks?.includes("storage"));
    expect(beside.map(([name]) => name)).toEqual(["etcd", "kubernetes"]);
  });
});

describe.skipIf(!cluster.hasGarbageCollector)("its services, as local processes", () => {
  const replicas: Record<string, (Process & { check: () => Process })[]> = {};
  const network: Record<string, string | number> = { "0.0.0.0": "127.0.0.1" };
  let dir: string;
  let programs: Record<string, string>;

  const kubectl = (as: string, ...args: string[]) =>
    execFileSync(programs.kubectl!, [`--kubeconfig=${dir}/${as}/kubeconfig`, ...args], {
      encoding: "utf8",
      stdio: "pipe",
      env: { HOME: dir },
    });
  const pageIn = (team: string) =>
    kubectl("admin", "get", "configmap/hello", "-n", team, "--ignore-not-found", "-o=jsonpath={.data}");

  async function start(name: string) {
    const {
      build,
      image,
      entrypoint,
      command,
      environment = {},
      volumes: mounts = [],
      healthcheck,
    } = services[name];
    const places = { ...network, ...IMAGE, 8080: await freePort() } as Record<string, string | number>;
    for (const [volume, target] of mounts.map((mount: string) => mount.split(":"))) {
      places[target] = join(dir, volume);
      if (target === `/volumes/${volume}`) places["/volumes"] = dir;
    }
    const map = (text: string) => mapped(text, places);
    const env = Object.fromEntries(Object.entries<string>(environment).map(([key, is]) => [key, map(is)]));
    const [path, ...args] = [
      ...(entrypoint ?? [build ? "sluice" : `${image.split(/[/:]/).at(-2)}-server`]),
      ...command,
    ];
    if (!build) return program(programs[path]!, args.map(map), env).start();
    const process = { node, sluice }[path as "node"](args.map(map), env, { cwd: map("/app/functions") });
    const check = () => node(healthcheck.test.slice(2).map(map));
    (replicas[name] ??= []).push(Object.assign(process, { check }));
  }

  const started = new Map<string, Promise<void>>();
  function up(name: string): Promise<void> {
    const bring = async () => {
      const { depends_on = {}, deploy } = services[name];
      for (const [other, { condition }] of Object.entries<any>(depends_on)) {
        await up(other);
        if (condition !== "service_started") expect((await replicas[other]![0]!.exited).code).toBe(0);
      }
      for (let count = deploy?.replicas ?? 1; count > 0; count--) await start(name);
    };
    if (!started.has(name)) started.set(name, bring());
    return started.get(name)!;
  }

  beforeAll(async () => {
    programs = await findPrograms([
      "nats-server",
      "etcd",
      "kube-apiserver",
      "kube-controller-manager",
      "kubectl",
    ]);
    dir = tempDir(Object.fromEntries(Object.keys(volumes).map((name) => [`${name}/.volume`, ""])));
    for (const port of [2379, 2380, 4222, 6443]) network[port] = await freePort();
    for (const [host, port] of Object.entries({ etcd: 2379, nats: 4222, kubernetes: 6443 }))
      network[`${host}:${port}`] = `127.0.0.1:${network[port]}`;
    const [, published, inner] = services.kubernetes.ports[0].split(":");
    network[published] = network[inner]!;
    await Promise.all(Object.keys(services).map(up));
    kubectl("admin", "apply", "-f", join(ROOT, "infra/compose/sample.yaml"));
  });

  it("have each team reconcile its sample, with two healthy replicas", async () => {
    await eventually(
      () => expect(TEAMS.map(pageIn)).toEqual(["A", "B"].map((x) => expect.stringContaining(`team ${x}`))),
      90_000,
    );
    expect(TEAMS.map((team) => replicas[team]!.length)).toEqual([2, 2]);
    for (const replica of ["forwarder", ...TEAMS].flatMap((name) => replicas[name]!))
      await eventually(async () => (await replica.check().exited).code === 0);
  });

  it("give a team nothing of the other's, in NATS or from the API server", async () => {
    for (const [team, other] of [TEAMS, TEAMS.toReversed()] as [string, string][]) {
      expect(services[team].volumes).toEqual([`${team}:/etc/sluice:ro`]);
      expect(readdirSync(join(dir, team)).sort()).toEqual([".volume", "kubeconfig", "nkey"]);
      expect(() => kubectl(team, "get", "websites", "-n", other)).toThrow(/Forbidden/);
      const authenticator = nkeyAuthenticator(
        Buffer.from(readFileSync(join(dir, team, "nkey"), "utf8").trim()),
      );
      const client = await natsClient(`nats://127.0.0.1:${network[4222]}`, { authenticator });
      const held = (await client.subjects("EVENTS", "events.>")).join();
      expect(held).toContain(team);
      expect(held).not.toContain(other);
    }
  });

  it("keep every credential when they are brought up again", async () => {
    const files = [
      "admin/kubeconfig",
      ...["control-plane", "nats", "forwarder", ...TEAMS].flatMap((volume) =>
        readdirSync(join(dir, volume)).map((file) => join(volume, file)),
      ),
    ];
    const contents = () => files.map((file) => readFileSync(join(dir, file), "utf8"));
    const before = contents();
    for (const step of ["keys", "install"]) {
      await start(step);
      expect((await replicas[step]![1]!.exited).code).toBe(0);
    }
    expect(contents()).toEqual(before);
  });

  it("leave a stopped team's namespace alone, and still collect its garbage", async () => {
    await Promise.all(replicas["team-b"]!.map((replica) => replica.stop()));
    for (const team of TEAMS.toReversed())
      kubectl("admin", "patch", "website/hello", "-n", team, "--type=merge", '-p={"spec":{"html":"new"}}');
    await eventually(() => expect(pageIn("team-a")).toContain("new"));
    expect(pageIn("team-b")).toContain("team B");

    kubectl("admin", "delete", "website/hello", "-n", "team-b");
    await eventually(() => expect(pageIn("team-b")).toBe(""), 90_000);
  });
});
