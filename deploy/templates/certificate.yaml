{{- with .Values.tls.issuerRef }}
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: {{ include "kindred.name" $ }}
  labels: {{- include "kindred.labels" $ | nindent 4 }}
spec:
  secretName: {{ include "kindred.tlsSecret" $ }}
  issuerRef: {{ toJson . }}
  duration: 8760h
  # This is well before the 30 days at which nodes warn.
  renewBefore: 1440h
  privateKey: {algorithm: ECDSA, rotationPolicy: Always}
  usages: [digital signature, server auth, client auth]
  dnsNames:
    - peer.kindred.internal
    - {{ include "kindred.clientHost" $ }}
    - "*.{{ include "kindred.peersHost" $ }}"
    - localhost
  ipAddresses: [127.0.0.1]
{{- end }}
