{{- $name := include "kindred.name" . }}
{{- $addresses := list }}
{{- range until (int .Values.replicas) }}
{{- $addresses = append $addresses (printf "%s-%d.%s:8081" $name . (include "kindred.peersHost" $)) }}
{{- end }}
# What follows the number of replicas is here, and not in a pod's template, so that scaling restarts nothing.
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}
  labels: {{- include "kindred.labels" . | nindent 4 }}
data:
  mode: {{ .Values.mode | quote }}
  # Every pod is a founder, so no part of a cluster can found another.
  founders: {{ .Values.replicas | quote }}
  addresses: {{ join "," $addresses | quote }}
  {{- range .Values.proxy.tokenSecrets }}
  sidecar-{{ . }}: |
    {{- include "kindred.sidecar" (list $ .) | nindent 4 }}
  {{- end }}
