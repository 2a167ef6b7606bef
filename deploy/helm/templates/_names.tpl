{{/* Short enough for a StatefulSet's revision label, after "-orchestrator". */}}
{{- define "worldmesh.name" -}}
{{- if contains "worldmesh" .Release.Name }}{{ .Release.Name | trunc 39 | trimSuffix "-" }}
{{- else }}{{ printf "%s-worldmesh" .Release.Name | trunc 39 | trimSuffix "-" }}{{ end }}
{{- end }}

{{/* These take a list: the root, and a role. */}}
{{- define "worldmesh.selector" -}}
app.kubernetes.io/name: worldmesh
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "worldmesh.metadata" -}}
{{- $root := first . -}}
name: {{ include "worldmesh.name" $root }}-{{ last . }}
namespace: {{ $root.Release.Namespace | quote }}
labels:
  {{- include "worldmesh.selector" . | nindent 2 }}
  app.kubernetes.io/managed-by: {{ $root.Release.Service }}
  helm.sh/chart: {{ $root.Chart.Name }}-{{ $root.Chart.Version }}
{{- end }}

{{/* Members are given every orchestrator, and find the leader themselves. */}}
{{- define "worldmesh.orchestrators" -}}
{{- $name := printf "%s-orchestrator" (include "worldmesh.name" .) }}
{{- range $at := until (int .Values.orchestrator.replicas) }}
{{- if $at }},{{ end }}https://{{ $name }}-{{ $at }}.{{ $name }}:7000
{{- end }}
{{- end }}

{{- define "worldmesh.store" -}}
{{- $store := .Values.store }}
{{- $store.url }}{{ contains "?" $store.url | ternary "&" "?" }}password_file=/keys/store-password
{{- if $store.caSecret.name }}&sslrootcert=/keys/store-ca.pem{{ end }}
{{- end }}
