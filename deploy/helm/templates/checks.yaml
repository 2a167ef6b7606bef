{{- /* Renders nothing. It names all that is wrong with the values at once, with what to do. */}}
{{- $faults := list }}
{{- with .Values }}
{{- if not (and .image.repository .image.tag) }}
{{- $faults = append $faults "set image.repository and image.tag to where you pushed what deploy/Dockerfile built" }}
{{- end }}
{{- if not .keysSecret }}
{{- $faults = append $faults "set keysSecret to a Secret with the files of `worldmesh keys`" }}
{{- end }}
{{- if not (regexMatch "^postgres(ql)?://" .store.url) }}
{{- $faults = append $faults "set store.url to postgres://USER@HOST:PORT/DATABASE" }}
{{- else if regexMatch "://[^/@]*:[^@]*@|[?&]password(_file)?=" .store.url }}
{{- $faults = append $faults "take the password out of store.url, and name its Secret in store.passwordSecret" }}
{{- end }}
{{- if and (gt (int .gateway.replicas) 1) (not .gateway.tlsSecret) }}
{{- $faults = append $faults "set gateway.tlsSecret, or gateway.replicas=1: each gateway would sign its own certificate, and a browser could pin one's and reach another" }}
{{- end }}
{{- if and (eq .gateway.service.type "NodePort") (not .gateway.service.nodePort) }}
{{- $faults = append $faults "set gateway.service.nodePort, since UDP and TCP need the same number" }}
{{- end }}
{{- if gt (int .zone.autoscaling.minReplicas) (int .zone.autoscaling.maxReplicas) }}
{{- $faults = append $faults "zone.autoscaling.minReplicas is above maxReplicas" }}
{{- end }}
{{- end }}
{{- if $faults }}
{{- fail (printf "\n- %s" (join "\n- " $faults)) }}
{{- end }}
