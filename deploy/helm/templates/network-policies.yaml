{{- if .Values.networkPolicy.enabled }}
{{- range $name := list "orchestrator" "zone" "gateway" }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "worldmesh.metadata" (list $ $name) | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "worldmesh.selector" (list $ $name) | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    {{- if eq $name "gateway" }}
    - ports: [{ port: 7777, protocol: UDP }, { port: 7777, protocol: TCP }]
    {{- else }}
    - ports: [{ port: 7000 }]
      from:
        - podSelector:
            matchLabels:
              app.kubernetes.io/name: worldmesh
              app.kubernetes.io/instance: {{ quote $.Release.Name }}
    {{- end }}
    {{- if and (eq $name "orchestrator") $.Values.api.enabled $.Values.networkPolicy.apiCallers }}
    - ports: [{ port: 7779 }]
      from: {{ toJson $.Values.networkPolicy.apiCallers }}
    {{- end }}
    {{- with $.Values.networkPolicy.monitors }}
    - ports: [{ port: 7778 }]
      from: {{ toJson . }}
    {{- end }}
{{- end }}
{{- end }}
