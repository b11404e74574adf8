apiVersion: v2
name: sluice
description: NATS, the forwarder and the Team kind, which Sluice's functions share
version: 0.1.0
appVersion: "0.1.0"
kubeVersion: ">=1.25.0-0"
