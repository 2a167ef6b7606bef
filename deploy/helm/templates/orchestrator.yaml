{{- $role := list . "orchestrator" }}
{{- $arguments := list "--listen=0.0.0.0:7000" "--admin-token-file=/keys/admin-token" }}
# Gives each orchestrator a name of its own.
apiVersion: v1
kind: Service
metadata:
  {{- include "worldmesh.metadata" $role | nindent 2 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    {{- include "worldmesh.selector" $role | nindent 4 }}
  ports:
    - { name: grpc, port: 7000, targetPort: grpc }
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  {{- include "worldmesh.metadata" $role | nindent 2 }}
spec:
  serviceName: {{ include "worldmesh.name" . }}-orchestrator
  replicas: {{ .Values.orchestrator.replicas }}
  podManagementPolicy: Parallel
  minReadySeconds: 5
  selector:
    matchLabels:
      {{- include "worldmesh.selector" $role | nindent 6 }}
  template:
    {{- include "worldmesh.pod" (append $role $arguments) | nindent 4 }}
