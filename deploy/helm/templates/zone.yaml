{{- $role := list . "zone" }}
{{- $zone := .Values.zone }}
{{- $arguments := list "--listen=0.0.0.0:7000" (printf "--drain-seconds=%d" (int $zone.drainSeconds)) }}
{{- range $name, $value := .Values.game.settings }}
{{- /* Helm holds numbers as floats, and would print a million as 1e+06. */}}
{{- $arguments = append $arguments (printf "--set=%s=%s" $name (kindIs "string" $value | ternary $value (toJson $value))) }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "worldmesh.metadata" $role | nindent 2 }}
spec:
  {{- if not $zone.autoscaling.enabled }}
  replicas: {{ $zone.replicas }}
  {{- end }}
  # A new zone has taken its share before an old one drains.
  minReadySeconds: 10
  strategy:
    rollingUpdate: { maxSurge: 1, maxUnavailable: 0 }
  selector:
    matchLabels:
      {{- include "worldmesh.selector" $role | nindent 6 }}
  template:
    {{- include "worldmesh.pod" (append $role $arguments) | nindent 4 }}
{{- with $zone.autoscaling }}
{{- if .enabled }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  {{- include "worldmesh.metadata" $role | nindent 2 }}
spec:
  scaleTargetRef: { apiVersion: apps/v1, kind: Deployment, name: {{ include "worldmesh.name" $ }}-zone }
  minReplicas: {{ .minReplicas }}
  maxReplicas: {{ .maxReplicas }}
  metrics:
    {{- if eq .metric "load" }}
    - type: Pods
      pods:
        metric: { name: worldmesh_load_ratio }
        target: { type: AverageValue, averageValue: {{ mul .targetPercent 10 }}m }
    {{- else }}
    - type: ContainerResource
      containerResource:
        name: cpu
        container: zone
        target: { type: AverageValue, averageValue: {{ mul .targetPercent 10 }}m }
    {{- end }}
  behavior:
    # One drain at a time.
    scaleDown:
      stabilizationWindowSeconds: 300
      policies:
        - { type: Pods, value: 1, periodSeconds: {{ min $zone.drainSeconds 1800 }} }
{{- end }}
{{- end }}
