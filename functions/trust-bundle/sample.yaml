# Gathers ca.crt from the ConfigMaps labelled `trusted` in the namespace "trust".
apiVersion: trust.example.com/v1
kind: Bundle
metadata:
  name: company-cas
spec:
  sources:
    - kind: ConfigMap
      selector:
        matchLabels:
          trusted: "true"
  namespaceSelector:
    matchExpressions:
      - { key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system] }
