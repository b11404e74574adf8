// functions/postgres, with answers in place of a server. test/slow/postgres.test.ts has a real one.
import { NotCapturedError } from "kube-sluice";
import { runOnce } from "kube-sluice/testing";
import { describe, expect, it } from "vitest";
import postgres from "../../functions/postgres/index.js";
import { Database, ID, identityOf } from "../../functions/postgres/kind.js";

const Secret = { apiVersion: "v1", kind: "Secret" } as const;
const orders = { ...Database, metadata: { namespace: "shop", name: "orders" }, spec: {} };

/** A server on which `role` and `database` are as given, and every statement succeeds. */
const server = (role: string, database: string, more = {}) => ({
  effects: {
    inspect: { role, database, host: "db", port: 5432 },
    "create role": undefined,
    "create database": undefined,
    "set access": undefined,
    "drop database": undefined,
    "drop role": undefined,
    ...more,
  },
});
const passwordOf = (result) =>
  result.get(Secret, { namespace: "shop", name: "orders-postgres" })?.data.password;

async function deleted() {
  const { objects } = await runOnce(postgres, [orders], server("absent", "absent"));
  objects.find(({ kind }) => kind === "Database")!.metadata.deletionTimestamp = "2000-01-01T00:00:00Z";
  return objects;
}

describe("postgres", () => {
  it("makes a role, a database and a Secret, and then has nothing to write", async () => {
    const first = await runOnce(postgres, [orders], server("absent", "absent"));
    expect(first.effects).toEqual(["inspect", "create role", "create database", "set access"]);
    expect(first.status).toMatchObject({ database: "k8s_shop_orders", secret: "orders-postgres" });
    expect(first.conditions.Ready?.status).toBe("True");

    const second = await runOnce(postgres, first.objects, server("ours", "ours"));
    expect(second).toMatchObject({ effects: ["inspect", "set access"], writes: [] });
  });

  it("stores the password before the role is made, and keeps it when the run is retried", async () => {
    const refusal = { "create role": new Error("permission denied") };
    const failed = await runOnce(postgres, [orders], server("absent", "absent", refusal));
    expect(failed.outcome).toBe("failed");
    expect(failed.conditions.Ready).toMatchObject({ reason: "ServerError", message: "permission denied" });
    expect(passwordOf(failed)).toHaveLength(44);

    const retried = await runOnce(postgres, failed.objects, server("absent", "absent"));
    expect(retried.conditions.Ready?.status).toBe("True");
    expect(passwordOf(retried)).toBe(passwordOf(failed));
  });

  it.each([
    ["foreign", "absent", []],
    ["absent", "foreign", []],
    ["ours", "foreign", ["drop role"]],
  ])("neither takes nor drops what it did not make: role %s, database %s", async (role, database, drops) => {
    const run = await runOnce(postgres, [orders], server(role, database));
    expect(run.effects).toEqual(["inspect"]);
    expect(run.conditions.Ready).toMatchObject({ status: "False", reason: "NameTaken" });
    expect(passwordOf(run)).toBeUndefined();

    const end = await runOnce(postgres, await deleted(), server(role, database));
    expect(end).toMatchObject({ outcome: "finalized", effects: ["inspect", ...drops] });
  });

  it("keeps its finalizer through an outage, and then drops the database before the role", async () => {
    const down = await runOnce(postgres, await deleted(), { effects: { inspect: new Error("down") } });
    expect(down.conditions.Ready).toMatchObject({ status: "False", message: "down" });
    const end = await runOnce(postgres, down.objects, server("ours", "ours"));
    expect(end).toMatchObject({ outcome: "finalized", effects: ["inspect", "drop database", "drop role"] });
  });

  it("reports no outage for an effect that has no record", async () => {
    const run = await runOnce(postgres, [orders]);
    expect(run.error).toBeInstanceOf(NotCapturedError);
    expect(run.conditions).toEqual({});
  });

  it("is the same owner after a restore, and another after being made anew", () => {
    const comment = (uid, annotations = {}) =>
      identityOf({ metadata: { ...orders.metadata, uid, annotations } } as any).comment;
    expect(comment("second", { [ID]: "first" })).toBe(comment("first"));
    expect(comment("second")).not.toBe(comment("first"));
  });

  it("gives different objects different names of at most 63 bytes", () => {
    const long = "x".repeat(62);
    const objects = ["a-b/c", "a/b-c", "pg/x", `${long}a/x`, `${long}b/x`, `a/${long}a`, `a/${long}b`];
    const names = objects.map((text) => {
      const [namespace, name] = text.split("/");
      return identityOf({ metadata: { namespace, name } } as any).name;
    });
    expect(new Set(names).size).toBe(objects.length);
    for (const name of names) expect(name).toMatch(/^(?!pg_).{1,63}$/);
  });
});
