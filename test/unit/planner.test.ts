import { expect, it } from "vitest";
import { allowAll } from "../../functions/authorizer/access/policy.js";
import { Claims } from "../../functions/authorizer/plan/claims.js";
import { plan } from "../../functions/authorizer/plan/plan.js";
import { systemClock } from "../../shared/adapters/clock.js";
import { groupGrants } from "../../shared/protocol/grants.js";

it("grants a subscription no more than fits one NATS message, and says why", () => {
  const namespaces = Array.from({ length: 5000 }, (_, index) => `${index}`.padStart(63, "n"));
  const kinds = ["A", "B", "C", "D"].map((kind) => ({ apiVersion: "v1", kind }));
  const [{ decisions }] = plan([{ id: "wide_x", function: "wide", scope: { namespaces }, kinds }], {
    team: "",
    kinds: { get: () => ({ namespaced: true }), endRound() {} },
    namespaces: { resolve: () => namespaces },
    policy: allowAll,
    claims: new Claims(systemClock),
  } as any);

  const grants = groupGrants(kinds, decisions as any, () => true);
  expect(grants.map(({ state }) => state)).toEqual(["allowed", "allowed", "allowed", "forbidden"]);
  expect(grants[3].reason).toContain("narrow its scope");
  expect(JSON.stringify(grants).length).toBeLessThan(1 << 20);
});
