# The platform: NATS and the forwarder. docs/kustomize.md names the Secrets and the image that it needs.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: sluice
labels:
  - pairs: { app.kubernetes.io/part-of: sluice }
resources: [namespace.yaml, nats.yaml, forwarder.yaml, rbac.yaml, network.yaml]
configMapGenerator:
  - { name: nats, files: [nats.conf] }
