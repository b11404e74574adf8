import fc from "fast-check";
import { expect, it } from "vitest";
import { shareStorage, teamOf } from "../../functions/teams/share.js";
import { podsIn } from "../../shared/protocol/login.js";

const MI = 2 ** 20;
const member = { namespace: "shop", name: "fn", uid: "u" };

function team(
  age: number,
  { asks = 1, holds = 0, members = [] as object[], has = [] as object[], of = `uid${age}` } = {},
): any {
  return {
    metadata: { name: `t${age}`, uid: `uid${age}`, creationTimestamp: `2026-01-01T00:00:${10 + age}Z` },
    spec: { members, storage: `${asks}Mi` },
    status: { account: { teamUid: of, storageBytes: holds * MI, members: has } },
  };
}

it("a member stays with the Team that has it, and else goes to the oldest that names it", () => {
  const [byName, byNamespace] = [[{ serviceAccount: "shop/fn" }], [{ namespace: "shop" }]];
  const older = team(0, { members: byNamespace });
  expect(teamOf(member, [team(1, { members: byName }), older])).toBe("t0");
  expect(teamOf(member, [team(1, { members: byName, has: [member] }), older])).toBe("t1");
  expect(teamOf(member, [team(1, { has: [member] }), older])).toBe("t0");
  // A status from a backup claims nothing.
  expect(teamOf(member, [team(1, { members: byName, has: [member], of: "earlier" }), older])).toBe("t0");
});

it("storage is never promised twice, nor taken from a Team that still asks for it", () => {
  const wishes = fc.array(fc.record({ asks: fc.integer({ min: 1, max: 60 }), holds: fc.nat(40) }), {
    maxLength: 8,
  });
  const property = fc.property(wishes, fc.nat(200), (all, capacity) => {
    const teams = all.map((wish, age) => team(age, wish));
    const shares = shareStorage(teams, capacity * MI);
    expect(shareStorage(teams.toReversed(), capacity * MI)).toEqual(shares);
    const given = all.map((_, age) => shares.get(`t${age}`)! / MI);
    all.forEach(({ asks, holds }, age) =>
      expect(asks <= holds ? [asks] : [asks, holds]).toContain(given[age]),
    );
    // Whichever of the Teams have been reconciled so far.
    const most = all.reduce((sum, { holds }, age) => sum + Math.max(holds, given[age]!), 0);
    expect(most).toBeLessThanOrEqual(
      Math.max(
        capacity,
        all.reduce((sum, { holds }) => sum + holds, 0),
      ),
    );
  });
  fc.assert(property, { seed: 1 });
});

it("only the platform's own Pods are reached by a port-forward", () => {
  const url =
    "tls://nats-0.nats.sluice.svc:4222, tls://nats-1.nats.other.svc:4222,tls://nats.sluice.svc,tls://a.b.example.com";
  expect(podsIn(url, "sluice")).toEqual([{ pod: "nats-0", host: "nats-0.nats.sluice.svc", port: 4222 }]);
});
