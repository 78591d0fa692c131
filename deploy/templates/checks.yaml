{{- with .Values }}
{{- if not .mode }}
{{- fail "choose a mode: --set mode=firestore for strong queries and no limit on entity groups, as on Google today, or --set mode=classic" }}
{{- end }}
{{- if not .image }}
{{- fail "set image to one that you built from the Dockerfile, with its tag" }}
{{- end }}
{{- if lt (int .replicas) (int .replicationFactor) }}
{{- fail (printf "%v copies need as many replicas; for a single node, set replicationFactor=1" .replicationFactor) }}
{{- end }}
{{- if eq (empty .tls.secretName) (empty .tls.issuerRef) }}
{{- fail "set either tls.secretName, or tls.issuerRef for cert-manager; docs/kubernetes.md makes the Secret" }}
{{- end }}
{{- if and .tls.issuerRef (not .tls.clusterKeySecret) }}
{{- fail "with tls.issuerRef, set tls.clusterKeySecret to a Secret with cluster.key" }}
{{- end }}
{{- if ne (empty .backup.tokenSecret) (empty .backup.claimName) }}
{{- fail "set backup.tokenSecret and backup.claimName together" }}
{{- end }}
{{- end }}
