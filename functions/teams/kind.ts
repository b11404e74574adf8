// The Team kind. Its status is what the forwarder and the login service go by: the spec only asks.
import { defineKind, type ObjectOf, z } from "../../shared/index.js";

export const MAX_MEMBERS = 100;

const LABEL = "[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?";

const member = z
  .object({
    serviceAccount: z
      .string()
      .max(317)
      .regex(new RegExp(`^${LABEL}/[a-z0-9]([-.a-z0-9]*[a-z0-9])?$`))
      .optional()
      .describe("One ServiceAccount, as namespace/name."),
    namespace: z
      .string()
      .regex(new RegExp(`^${LABEL}$`))
      .optional()
      .describe("Every ServiceAccount of this namespace."),
  })
  .meta({
    "x-kubernetes-validations": [
      {
        rule: "has(self.serviceAccount) != has(self.__namespace__)",
        message: "give either serviceAccount, as namespace/name, or namespace",
      },
    ],
  });

export const Team = defineKind({
  apiVersion: "kube-sluice.dev/v1",
  kind: "Team",
  scope: "Cluster",
  spec: z.object({
    members: z
      .array(member)
      .max(MAX_MEMBERS)
      .describe("Who may log in. Each member can read all that any member may list and watch."),
    storage: z
      .string()
      .regex(/^[0-9]{1,6}(\.[0-9]{1,3})?[MGT]i?$/)
      .default("1Gi")
      .describe("The most that the team may keep in NATS, such as 500Mi. Each NATS node holds a copy."),
  }),
  status: z.object({
    account: z
      .object({
        id: z.string().describe("The account's id in NATS."),
        teamUid: z.string().describe("The Team that it was made for."),
        storageBytes: z.number().int().describe("The storage that it was given."),
        members: z
          .array(z.object({ namespace: z.string(), name: z.string(), uid: z.string() }))
          .describe("The ServiceAccounts that may log in."),
      })
      .optional(),
    functions: z.array(z.string()).optional().describe("The functions that have subscribed."),
    storageUsed: z.string().optional(),
  }),
  printerColumns: [
    { name: "Ready", jsonPath: '.status.conditions[?(@.type=="Ready")].status' },
    { name: "Reason", jsonPath: '.status.conditions[?(@.type=="Ready")].reason' },
    { name: "Functions", jsonPath: ".status.functions" },
    { name: "Used", jsonPath: ".status.storageUsed" },
    { name: "Storage", jsonPath: ".spec.storage" },
    { name: "Message", jsonPath: '.status.conditions[?(@.type=="Ready")].message', priority: 1 },
  ],
});

export type Team = ObjectOf<typeof Team>;
export type Account = NonNullable<NonNullable<Team["status"]>["account"]>;
export type Member = Account["members"][number];

/** A status that was copied from another object, as by a restore from backup, does not count. */
export function accountOf({ metadata, status }: Team): Account | undefined {
  return status?.account?.teamUid === metadata.uid ? status?.account : undefined;
}

/** The account, if anyone may log in to it. */
export const openAccountOf = (team: Team): Account | undefined =>
  team.metadata.deletionTimestamp ? undefined : accountOf(team);

export function oldestFirst<T extends Team>(teams: T[]): T[] {
  const rank = ({ metadata }: Team): string => `${metadata.creationTimestamp} ${metadata.name}`;
  return teams.toSorted((a, b) => (rank(a) < rank(b) ? -1 : 1));
}
