{{- if .Values.backup.tokenSecret }}
apiVersion: batch/v1
kind: CronJob
metadata:
  name: {{ include "kindred.name" . }}-backup
  labels: {{- include "kindred.labels" . | nindent 4 }}
spec:
  schedule: {{ .Values.backup.schedule | quote }}
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 3
      template:
        metadata:
          labels:
            {{- include "kindred.labels" . | nindent 12 }}
            app.kubernetes.io/component: backup
        spec:
          {{- include "kindred.pod" . | nindent 10 }}
          restartPolicy: Never
          containers:
            - name: backup
              {{- include "kindred.container" . | nindent 14 }}
              args:
                - backup
                - /backups
                - --keep={{ .Values.backup.keep }}
                - --addr={{ include "kindred.clientHost" . }}:8081
                - --ca=/credentials/ca.crt
                - --token-file=/credentials/token
              resources: {{ toJson .Values.backup.resources }}
              volumeMounts:
                - {name: backups, mountPath: /backups}
                - {name: kindred-credentials, mountPath: /credentials, readOnly: true}
          volumes:
            - name: backups
              persistentVolumeClaim: {claimName: {{ .Values.backup.claimName | quote }}}
            - {{ include "kindred.credentials" (list . .Values.backup.tokenSecret) | nindent 14 | trim }}
{{- end }}
