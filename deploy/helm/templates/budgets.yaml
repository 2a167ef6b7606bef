{{- range $name := list "orchestrator" "zone" "gateway" }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "worldmesh.metadata" (list $ $name) | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "worldmesh.selector" (list $ $name) | nindent 6 }}
{{- end }}
