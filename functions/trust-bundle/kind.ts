import { defineKind, z } from "kube-sluice";

const selector = z.object({
  matchLabels: z.record(z.string(), z.string()).optional(),
  matchExpressions: z
    .array(
      z.object({
        key: z.string(),
        operator: z.enum(["In", "NotIn", "Exists", "DoesNotExist"]),
        values: z.array(z.string()).optional(),
      }),
    )
    .optional(),
});

const source = z
  .object({
    kind: z.enum(["ConfigMap", "Secret"]),
    name: z.string().min(1).optional().describe("One object, which must exist."),
    selector: selector.optional().describe("In place of a name: every object that matches and has the key."),
    key: z.string().default("ca.crt"),
  })
  .refine(({ name, selector }) => !name !== !selector, "must have either a name or a selector");

export type Source = z.infer<typeof source>;

export const Bundle = defineKind({
  apiVersion: "trust.example.com/v1",
  kind: "Bundle",
  scope: "Cluster",
  spec: z.object({
    sources: z.array(source).min(1).describe("Objects in the trust namespace that hold PEM certificates."),
    namespaceSelector: selector.describe("The namespaces that get a copy. {} means all."),
    key: z.string().default("ca-bundle.crt").describe("The key of the bundle in each copy."),
  }),
  status: z.object({ certificates: z.int32(), copies: z.int32() }),
  printerColumns: [
    { name: "Certificates", jsonPath: ".status.certificates", type: "integer" },
    { name: "Copies", jsonPath: ".status.copies", type: "integer" },
    { name: "Ready", jsonPath: '.status.conditions[?(@.type=="Ready")].status' },
  ],
});
