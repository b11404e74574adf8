# CRDs that use all that shapes a type. A real API server accepts them. use.ts holds what must, and must not, compile.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: { name: mice.zoo.example.com }
spec:
  group: zoo.example.com
  scope: Namespaced
  names: { kind: Mouse, plural: mice, shortNames: [ms] }
  versions:
    - name: v1alpha1
      served: false
      storage: false
      schema: { openAPIV3Schema: { type: object } }
    - name: v1beta1
      served: true
      storage: false
      deprecated: true
      deprecationWarning: "use v1 */ export const injected = 1; /*"
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec: { type: object, properties: { weight: { type: string } } }
    - name: v1
      served: true
      storage: true
      subresources: { status: {} }
      schema:
        openAPIV3Schema:
          type: object
          description: "A mouse. */ export const injected = 1; /*\nexport interface Fields {}"
          required: [spec]
          properties:
            apiVersion: { type: string }
            kind: { type: string }
            metadata: { type: object }
            spec:
              type: object
              title: Mouse
              required: [name, size]
              oneOf: [{ required: [port] }, { required: [ports] }]
              properties:
                name:
                  type: string
                  description: "Matches **/*.ts, */ `${x}` \"a\" 'b' \\ $& \e[2J \u202e \u2028 \r// @ts-expect-error"
                size: { type: integer, default: 1 }
                port:
                  x-kubernetes-int-or-string: true
                  anyOf: [{ type: integer }, { type: string }]
                ports: { type: array, minItems: 1, maxItems: 2, items: { x-kubernetes-int-or-string: true } }
                owner: { type: string, nullable: true }
                cage: { type: object, nullable: true, properties: { width: { type: number } } }
                colour: { type: string, enum: [grey, 'say "cheese"', "*/", "\\", "", "\u202e"] }
                legs: { type: integer, enum: [-1, 4] }
                mood: { type: string, nullable: true, enum: [calm, null] }
                diet: { type: array, items: { type: string, enum: [seeds, cheese] } }
                only: { type: array, items: { type: string, enum: [seeds] } }
                shape:
                  type: object
                  enum: [{ $ref: "absent.json" }]
                  default: { $ref: "absent.json" }
                  properties: { $ref: { type: string } }
                tags: { type: object, additionalProperties: { type: string } }
                litters:
                  type: object
                  additionalProperties:
                    type: array
                    nullable: true
                    items: { type: object, required: [born], properties: { born: { type: boolean } } }
                anything: { x-kubernetes-preserve-unknown-fields: true }
                values:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  properties: { replicas: { type: integer } }
                pruned: { type: object }
                resource:
                  type: object
                  x-kubernetes-embedded-resource: true
                  x-kubernetes-preserve-unknown-fields: true
                template:
                  type: object
                  x-kubernetes-embedded-resource: true
                  properties: { data: { type: string } }
                names:
                  type: object
                  properties:
                    class: { type: string }
                    default: { type: string }
                    constructor: { type: string }
                    __proto__: { type: string }
                    new: { type: string }
                    readonly: { type: string }
                    description: { type: string }
                    properties: { type: string }
                    required: { type: string }
                    enum: { type: string }
                    items: { type: string }
                    tsType: { type: string }
                    $id: { type: string }
                    "1st": { type: string }
                    "10": { type: string }
                    "a-b.c/d": { type: string }
                    'a"b''c\': { type: string }
                    "*/": { type: string }
                    "größe": { type: string }
                    "[k: string]": { type: string }
            status:
              type: object
              properties:
                phase: { type: string, enum: [Asleep, Awake] }
                young: { type: array, items: { type: object, properties: { name: { type: string } } } }
                counts: { type: object, additionalProperties: { type: integer } }
                notes: { type: object, x-kubernetes-preserve-unknown-fields: true }
                nest: { type: object, properties: { depth: { type: integer } } }
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: { name: keepers.zoo.example.com }
spec:
  group: zoo.example.com
  scope: Cluster
  names: { kind: Keeper, plural: keepers }
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema: { type: object, properties: { shift: { type: integer } } }
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: { name: keepers.9-a-side.example.com }
spec:
  group: 9-a-side.example.com
  scope: Namespaced
  names: { kind: Keeper, plural: keepers }
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema: { type: object, x-kubernetes-preserve-unknown-fields: true }
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: { name: classes.zoo.example.com }
spec:
  group: zoo.example.com
  scope: Namespaced
  names: { kind: class, plural: classes }
  versions: [{ name: v1, served: true, storage: true, schema: { openAPIV3Schema: { type: object } } }]
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: { name: objects.zoo.example.com }
spec:
  group: zoo.example.com
  scope: Namespaced
  names: { kind: Object, plural: objects }
  versions: [{ name: v1, served: true, storage: true, schema: { openAPIV3Schema: { type: object } } }]
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: { name: mouse-v1beta1s.zoo.example.com }
spec:
  group: zoo.example.com
  scope: Namespaced
  names: { kind: Mouse-v1beta1, plural: mouse-v1beta1s }
  versions: [{ name: v1, served: true, storage: true, schema: { openAPIV3Schema: { type: object } } }]
