// An authorization webhook that fails makes the API server answer "no opinion", which is no revocation.
import { expect, it } from "vitest";
import { ECHO, HOME, MINUTE, onVirtualTime, SECOND } from "../support/virtual.js";

it(
  "a grant outlasts a failing authorizer for five minutes, then says why it has ended, and returns by itself",
  onVirtualTime(async (sys) => {
    await sys.bind("shop", HOME);
    sys.forwarder({ teams: ["shop"] });
    const worker = sys.worker(ECHO, { team: "shop", scope: { namespaces: [HOME] } });
    await sys.widget("a", { text: "one" });
    await sys.until(() => sys.runs("a").length === 1);
    const held = () => sys.subjects("events.>", "shop").length;

    const { create } = sys.cluster;
    sys.cluster.create = async (review: any) => ({
      ...review,
      status: { allowed: false, evaluationError: "webhook is down" },
    });
    // A change of RBAC has the grants reviewed again.
    await sys.apply({
      ...sys.find({ apiVersion: "rbac.authorization.k8s.io/v1", kind: "RoleBinding" } as any, "shop"),
      note: "edited",
    });
    await sys.pass(4 * MINUTE);
    expect(held()).toBe(2);

    await sys.until(() => worker.logsMatching(/forbidden.*webhook is down/).length > 0, 2 * MINUTE);
    expect(held()).toBe(0);
    sys.cluster.create = create;
    await sys.until(() => held() === 2, 30 * SECOND);
  }),
);
