{{- $name := include "kindred.name" . }}
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  labels: {{- include "kindred.labels" . | nindent 4 }}
spec:
  selector: {{- include "kindred.nodeLabels" . | nindent 4 }}
  ports:
    - {name: client, port: 8081}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}-peers
  labels: {{- include "kindred.nodeLabels" . | nindent 4 }}
spec:
  clusterIP: None
  # Nodes must find each other to become ready.
  publishNotReadyAddresses: true
  selector: {{- include "kindred.nodeLabels" . | nindent 4 }}
  ports:
    - {name: client, port: 8081}
    - {name: peer, port: 7081}
{{- if .Values.networkPolicy.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ $name }}
  labels: {{- include "kindred.labels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "kindred.nodeLabels" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 8081}]
      from: {{ toJson .Values.networkPolicy.clients }}
    - ports: [{port: 8081}, {port: 7081}, {port: 7081, protocol: UDP}]
      from:
        - podSelector:
            matchLabels: {{- include "kindred.labels" . | nindent 14 }}
{{- end }}
