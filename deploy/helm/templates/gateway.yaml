{{- $role := list . "gateway" }}
{{- $gateway := .Values.gateway }}
{{- /* With no --advertise, a draining gateway tells its clients to dial the same address again. */}}
{{- $arguments := list
  "--listen=0.0.0.0:7777"
  "--token-key=/keys/token-public.pem"
  (printf "--audience=%s" $gateway.audience)
  (printf "--drain-seconds=%d" (int $gateway.drainSeconds))
  (printf "--connections-per-address=%d" (int $gateway.connectionsPerAddress))
}}
{{- if $gateway.tlsSecret }}
{{- $arguments = concat $arguments (list "--public-cert=/keys/public-cert.pem" "--public-key=/keys/public-key.pem") }}
{{- end }}
{{- if $gateway.allowGuests }}
{{- $arguments = append $arguments "--allow-guests" }}
{{- end }}
{{- if $gateway.showZones }}
{{- $arguments = append $arguments "--show-zones" }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "worldmesh.metadata" $role | nindent 2 }}
spec:
  replicas: {{ $gateway.replicas }}
  minReadySeconds: 10
  strategy:
    rollingUpdate: { maxSurge: 1, maxUnavailable: 0 }
  selector:
    matchLabels:
      {{- include "worldmesh.selector" $role | nindent 6 }}
  template:
    {{- include "worldmesh.pod" (append $role $arguments) | nindent 4 }}
---
{{- with $gateway.service }}
apiVersion: v1
kind: Service
metadata:
  {{- include "worldmesh.metadata" $role | nindent 2 }}
  annotations: {{ toJson .annotations }}
spec:
  type: {{ .type }}
  {{- if ne .type "ClusterIP" }}
  # Keeps clients' addresses, by which connections are limited, and saves a hop.
  externalTrafficPolicy: Local
  {{- end }}
  {{- if and .loadBalancerClass (eq .type "LoadBalancer") }}
  loadBalancerClass: {{ quote .loadBalancerClass }}
  {{- end }}
  selector:
    {{- include "worldmesh.selector" $role | nindent 4 }}
  ports:
    {{- range $protocol := list "UDP" "TCP" }}
    - name: game-{{ lower $protocol }}
      protocol: {{ $protocol }}
      port: {{ $gateway.service.port }}
      targetPort: game-{{ lower $protocol }}
      {{- if and $gateway.service.nodePort (ne $gateway.service.type "ClusterIP") }}
      nodePort: {{ $gateway.service.nodePort }}
      {{- end }}
    {{- end }}
{{- end }}
