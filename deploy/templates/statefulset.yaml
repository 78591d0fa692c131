{{- $name := include "kindred.name" . }}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ $name }}
  labels: {{- include "kindred.nodeLabels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  serviceName: {{ $name }}-peers
  # No node is ready alone, so they must start together. Updates still go one pod at a time.
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{- include "kindred.nodeLabels" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "kindred.nodeLabels" . | nindent 8 }}
      annotations: {{ toJson .Values.podAnnotations }}
    spec:
      {{- include "kindred.pod" . | nindent 6 }}
      terminationGracePeriodSeconds: 60
      {{- if .Values.oneNodePerHost }}
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {{- include "kindred.nodeLabels" . | nindent 18 }}
      {{- end }}
      topologySpreadConstraints:
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: {{ .Values.zoneSpread }}
          labelSelector:
            matchLabels: {{- include "kindred.nodeLabels" . | nindent 14 }}
      containers:
        - name: kindred
          {{- include "kindred.container" . | nindent 10 }}
          args:
            - serve
            # The volume's own root is not the node's, and may hold lost+found.
            - --data-dir=/data/node
            - --certs-dir=/certs
            - --listen=:8081
            - --peer-listen=:7081
            - --advertise=$(POD_NAME).{{ include "kindred.peersHost" . }}
            - --join={{ include "kindred.peersHost" . }}:7081
            - --replication-factor={{ .Values.replicationFactor }}
            - --log-format=json
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            - name: KINDRED_ZONE
              valueFrom: {fieldRef: {fieldPath: "metadata.labels['topology.kubernetes.io/zone']"}}
            - name: KINDRED_MODE
              valueFrom: {configMapKeyRef: {name: {{ $name }}, key: mode}}
            - name: KINDRED_BOOTSTRAP_EXPECT
              valueFrom: {configMapKeyRef: {name: {{ $name }}, key: founders}}
            {{- range .Values.extraEnv }}
            - {{ toJson . }}
            {{- end }}
          ports:
            - {name: client, containerPort: 8081}
            - {name: peer, containerPort: 7081}
            - {name: gossip, containerPort: 7081, protocol: UDP}
          # Opening a store, or changing its format, can take long.
          startupProbe:
            httpGet: {path: /healthz, port: 8081, scheme: HTTPS}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 1800
          livenessProbe:
            httpGet: {path: /healthz, port: 8081, scheme: HTTPS}
            periodSeconds: 10
            timeoutSeconds: 10
            failureThreshold: 6
          # A node is ready once it has caught up, or been refilled, so the next may then stop.
          readinessProbe:
            httpGet: {path: /readyz, port: 8081, scheme: HTTPS}
            initialDelaySeconds: {{ .Values.dnsCacheSeconds }}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 2
          resources: {{ toJson .Values.resources }}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: certs, mountPath: /certs, readOnly: true}
      volumes:
        - name: certs
          projected:
            defaultMode: 0440
            sources:
              {{- $issued := not (empty .Values.tls.issuerRef) }}
              - secret:
                  name: {{ include "kindred.tlsSecret" . | quote }}
                  items:
                    - {key: ca.crt, path: ca.crt}
                    - {key: {{ ternary "tls.crt" "node.crt" $issued }}, path: node.crt}
                    - {key: {{ ternary "tls.key" "node.key" $issued }}, path: node.key}
              - secret:
                  name: {{ .Values.tls.clusterKeySecret | default .Values.tls.secretName | quote }}
                  items:
                    - {key: cluster.key, path: cluster.key}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.storage.className }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: {storage: {{ .Values.storage.size }}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ $name }}
  labels: {{- include "kindred.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "kindred.nodeLabels" . | nindent 6 }}
