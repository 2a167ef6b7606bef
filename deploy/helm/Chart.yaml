apiVersion: v2
name: worldmesh
description: One seamless game world on many servers
type: application
version: 0.1.0
appVersion: 0.1.0
# For the sleep action in preStop.
kubeVersion: ">=1.30.0-0"
