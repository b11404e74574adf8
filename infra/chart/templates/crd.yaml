{{- /* Written from functions/teams/kind.ts by `npm run test:slow -- chart.test --update`. */}}
{{- if .Values.teams.enabled }}
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: teams.kube-sluice.dev
  annotations:
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    kustomize.toolkit.fluxcd.io/prune: disabled
spec:
  group: kube-sluice.dev
  scope: Cluster
  names:
    kind: Team
    plural: teams
    singular: team
  versions:
    - name: v1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - name: Ready
          jsonPath: .status.conditions[?(@.type=="Ready")].status
          type: string
        - name: Reason
          jsonPath: .status.conditions[?(@.type=="Ready")].reason
          type: string
        - name: Functions
          jsonPath: .status.functions
          type: string
        - name: Used
          jsonPath: .status.storageUsed
          type: string
        - name: Storage
          jsonPath: .spec.storage
          type: string
        - name: Message
          jsonPath: .status.conditions[?(@.type=="Ready")].message
          priority: 1
          type: string
        - name: Age
          type: date
          jsonPath: .metadata.creationTimestamp
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              properties:
                members:
                  type: array
                  items:
                    type: object
                    properties:
                      serviceAccount:
                        type: string
                        maxLength: 317
                        pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?\/[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                        description: One ServiceAccount, as namespace/name.
                      namespace:
                        type: string
                        pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$
                        description: Every ServiceAccount of this namespace.
                    x-kubernetes-validations:
                      - rule: has(self.serviceAccount) != has(self.__namespace__)
                        message: give either serviceAccount, as namespace/name, or namespace
                  maxItems: 100
                  description: Who may log in. Each member can read all that any member may list and watch.
                storage:
                  type: string
                  pattern: ^[0-9]{1,6}(\.[0-9]{1,3})?[MGT]i?$
                  default: 1Gi
                  description: The most that the team may keep in NATS, such as 500Mi. Each NATS node holds a copy.
              required:
                - members
            status:
              type: object
              properties:
                account:
                  type: object
                  properties:
                    id:
                      type: string
                      description: The account's id in NATS.
                    teamUid:
                      type: string
                      description: The Team that it was made for.
                    storageBytes:
                      type: integer
                      description: The storage that it was given.
                    members:
                      type: array
                      items:
                        type: object
                        properties:
                          namespace:
                            type: string
                          name:
                            type: string
                          uid:
                            type: string
                        required:
                          - namespace
                          - name
                          - uid
                      description: The ServiceAccounts that may log in.
                  required:
                    - id
                    - teamUid
                    - storageBytes
                    - members
                functions:
                  type: array
                  items:
                    type: string
                  description: The functions that have subscribed.
                storageUsed:
                  type: string
                observedGeneration:
                  type: integer
                  format: int64
                conditions:
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys:
                    - type
                  items:
                    type: object
                    properties:
                      type:
                        type: string
                      status:
                        type: string
                        enum:
                          - "True"
                          - "False"
                          - Unknown
                      reason:
                        type: string
                      message:
                        type: string
                      lastTransitionTime:
                        type: string
                        format: date-time
                      observedGeneration:
                        type: integer
                        format: int64
                    required:
                      - type
                      - status
          required:
            - spec
{{- end }}
