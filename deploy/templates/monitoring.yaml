{{- if .Values.monitoring.tokenSecret }}
{{- $name := include "kindred.name" . }}
{{- $job := printf "%s/%s" .Release.Namespace $name }}
{{- $labels := include "kindred.labels" . | fromYaml | merge (deepCopy .Values.monitoring.labels) | toJson }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ $name }}
  labels: {{ $labels }}
spec:
  selector:
    matchLabels: {{- include "kindred.nodeLabels" . | nindent 6 }}
  endpoints:
    - port: client
      scheme: https
      authorization:
        credentials: {name: {{ .Values.monitoring.tokenSecret | quote }}, key: token}
      tlsConfig:
        serverName: {{ include "kindred.clientHost" . }}
        ca:
          secret: {name: {{ include "kindred.tlsSecret" . | quote }}, key: ca.crt}
      relabelings:
        - {targetLabel: job, replacement: {{ quote $job }}}
        - {targetLabel: instance, sourceLabels: [__meta_kubernetes_pod_name]}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ $name }}-proxy
  labels: {{ $labels }}
spec:
  selector:
    matchLabels:
      kindred-proxy-of: {{ $name }}
  podMetricsEndpoints:
    - port: kindred-metrics
      relabelings:
        - {targetLabel: job, replacement: {{ printf "%s-proxy" $job | quote }}}
        - {targetLabel: instance, sourceLabels: [__meta_kubernetes_pod_name]}
---
{{- /* Each metric in the rules is narrowed to this release, so that two releases do not alert for each other. */}}
{{- $rules := .Files.Get "alerts.yml" | replace `up{job="kindred"}` (printf "up{job=%q}" $job) }}
{{- $rules = regexReplaceAll `\b(kindred_[a-z_]+)([^a-z_{])` $rules `${1}{}${2}` }}
{{- $rules = regexReplaceAll `\b(kindred_[a-z_]+)\{` $rules (printf `${1}{job=~"%s(-proxy)?",` $job) }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ $name }}
  labels: {{ $labels }}
spec:
  {{- fromYaml $rules | toYaml | nindent 2 }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}-dashboard
  labels:
    {{- include "kindred.labels" . | nindent 4 }}
    grafana_dashboard: "1"
data:
  kindred.json: {{ .Files.Get "dashboard.json" | quote }}
{{- end }}
