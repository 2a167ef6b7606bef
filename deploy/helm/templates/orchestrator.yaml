{{- $role := list . "orchestrator" }}
{{- $arguments := list "--listen=0.0.0.0:7000" "--admin-token-file=/keys/admin-token" }}
{{- if .Values.api.enabled }}
{{- $arguments = concat $arguments (list "--api=0.0.0.0:7779" "--api-token-file=/keys/api-token") }}
# Any orchestrator serves the outside API, whether it leads or not.
apiVersion: v1
kind: Service
metadata:
  {{- include "worldmesh.metadata" (list . "api") | nindent 2 }}
spec:
  selector:
    {{- include "worldmesh.selector" $role | nindent 4 }}
  ports:
    - { name: api, port: 7779, targetPort: 7779 }
---
{{- end }}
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
