// The Database kind, and how an object of it is known in PostgreSQL.
import { hash } from "node:crypto";
import { defineKind, type ObjectOf, z } from "kube-sluice";

export const Database = defineKind({
  apiVersion: "postgres.example.com/v1",
  kind: "Database",
  spec: z.object({
    connectionLimit: z.int32().min(0).default(20).describe("How many connections the role may have at once."),
  }),
  status: z.object({
    database: z.string().describe("The name of the database, and of its role."),
    secret: z.string().describe("The Secret with the host, port, database, username and password."),
  }),
  printerColumns: [
    { name: "Database", jsonPath: ".status.database" },
    { name: "Ready", jsonPath: '.status.conditions[?(@.type=="Ready")].status' },
  ],
});

/** Holds the object's first uid. A restore from backup gives the object a new uid, but keeps its annotations. */
export const ID = "postgres.example.com/id";

/** PostgreSQL would silently cut a longer name. Kubernetes' names are ASCII, so a character is a byte. */
const MAX_NAME_BYTES = 63;

export interface Identity {
  id: string;
  /** The name of both the role and the database. */
  name: string;
  /** The comment on the role, which proves that this object made it. */
  comment: string;
}

export function identityOf({ metadata }: Pick<ObjectOf<typeof Database>, "metadata">): Identity {
  const { namespace, name, uid = "", annotations } = metadata;
  const id = annotations?.[ID] || uid;
  // Kubernetes' names have no "_", so no two objects share a name here, and only a cut name has "__".
  // The prefix keeps the namespace "pg" clear of the names that PostgreSQL reserves.
  const whole = `k8s_${namespace}_${name}`;
  const suffix = `__${hash("sha256", whole).slice(0, 20)}`;
  return {
    id,
    name: whole.length <= MAX_NAME_BYTES ? whole : whole.slice(0, MAX_NAME_BYTES - suffix.length) + suffix,
    comment: `Database ${namespace}/${name}, ${ID}=${id}`,
  };
}
