{{/* Short enough for a pod's revision label, and for gossip to carry two addresses. */}}
{{- define "kindred.name" -}}
{{ ternary .Release.Name (printf "%s-kindred" .Release.Name) (contains "kindred" .Release.Name) | trunc 40 | trimSuffix "-" }}
{{- end }}

{{- define "kindred.labels" -}}
app.kubernetes.io/name: kindred
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "kindred.nodeLabels" -}}
{{ include "kindred.labels" . }}
app.kubernetes.io/component: node
{{- end }}

{{- define "kindred.clientHost" -}}
{{ include "kindred.name" . }}.{{ .Release.Namespace }}.svc.{{ .Values.clusterDomain }}
{{- end }}

{{/* This name stands for every pod, ready or not, and each pod has its own below it. */}}
{{- define "kindred.peersHost" -}}
{{ include "kindred.name" . }}-peers.{{ .Release.Namespace }}.svc.{{ .Values.clusterDomain }}
{{- end }}

{{- define "kindred.tlsSecret" -}}
{{ .Values.tls.secretName | default (printf "%s-tls" (include "kindred.name" .)) }}
{{- end }}

{{- define "kindred.container" -}}
image: {{ .Values.image | quote }}
imagePullPolicy: {{ .Values.imagePullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  runAsNonRoot: true
  capabilities: {drop: [ALL]}
  seccompProfile: {type: RuntimeDefault}
{{- end }}

{{- define "kindred.pod" -}}
automountServiceAccountToken: false
{{- /* A Service named kindred would otherwise set KINDRED_ variables, which are flags. */}}
enableServiceLinks: false
securityContext: {{ toJson .Values.podSecurityContext }}
imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
nodeSelector: {{ toJson .Values.nodeSelector }}
tolerations: {{ toJson .Values.tolerations }}
{{- with .Values.priorityClassName }}
priorityClassName: {{ quote . }}
{{- end }}
{{- end }}

{{/* A client's volume, given the chart's scope and a token's Secret. Of the nodes' files it has only ca.crt. */}}
{{- define "kindred.credentials" -}}
name: kindred-credentials
projected:
  sources:
    - secret: {name: {{ include "kindred.tlsSecret" (first .) | quote }}, items: [{key: ca.crt, path: ca.crt}]}
    - secret: {name: {{ last . | quote }}, items: [{key: token, path: token}]}
{{- end }}

{{/* The proxy, as a patch for anything with a pod template. It takes what kindred.credentials does. */}}
{{- define "kindred.sidecar" -}}
{{- $ := first . -}}
spec:
  template:
    metadata:
      labels:
        kindred-proxy-of: {{ include "kindred.name" $ }}
    spec:
      initContainers:
        - name: kindred-proxy
          restartPolicy: Always
          {{- include "kindred.container" $ | nindent 10 }}
          args:
            - proxy
            - --listen=127.0.0.1:{{ $.Values.proxy.port }}
            - --metrics-listen=:{{ $.Values.proxy.metricsPort }}
            - --ca=/credentials/ca.crt
            - --token-file=/credentials/token
            - --log-format=json
          env:
            - name: KINDRED_ADDR
              valueFrom: {configMapKeyRef: {name: {{ include "kindred.name" $ }}, key: addresses}}
          ports:
            - {name: kindred-metrics, containerPort: {{ $.Values.proxy.metricsPort }}}
          startupProbe:
            httpGet: {path: /readyz, port: {{ $.Values.proxy.metricsPort }}}
            periodSeconds: 1
            failureThreshold: 300
          resources: {{ toJson $.Values.proxy.resources }}
          volumeMounts:
            - {name: kindred-credentials, mountPath: /credentials, readOnly: true}
      volumes:
        - {{ include "kindred.credentials" . | nindent 10 | trim }}
{{- end }}
