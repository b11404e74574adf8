# One team, which may see all that the forwarder may. It is input for `sluice accounts`: see docs/kustomize.md.
teams:
  - { name: default, serviceAccount: sluice/forwarder, storage: 4Gi }
