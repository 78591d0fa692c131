# docs/kubernetes.md says how to install and run this chart.

# Required: the image that you built from the Dockerfile, with its tag.
image: ""
imagePullPolicy: IfNotPresent
imagePullSecrets: []

# Required: firestore, for strong queries and no limit on entity groups, or classic.
# It seeds a new cluster. After that, only `kindred config --mode` changes it.
mode: ""

# Raising this restarts nothing. Lower it one at a time, after draining the last node.
replicas: 3
# Copies of everything: 1, 3 or 5. It seeds a new cluster. After that, only `kindred config --replication-factor` changes it.
replicationFactor: 3

# Required: either secretName, or both of the others.
tls:
  # A Secret with ca.crt, node.crt, node.key and cluster.key, as `kindred certs` makes them.
  secretName: ""
  # A cert-manager issuer that supplies ca.crt, such as {name: kindred-ca, kind: Issuer}.
  issuerRef: {}
  # With an issuer: a Secret with cluster.key.
  clusterKeySecret: ""

storage:
  size: 20Gi
  # Empty takes the default class.
  className: ""

resources:
  requests: {cpu: "1", memory: 1536Mi}
  limits: {memory: 1536Mi}

# More for `kindred serve`, such as --slow-call=200ms, or OTEL_EXPORTER_OTLP_ENDPOINT.
extraArgs: []
extraEnv: []

# Two nodes on one machine fail together. Turn this off only to try the chart out.
oneNodePerHost: true
# DoNotSchedule insists on an even spread, and so leaves pods pending while a zone is down.
zoneSpread: ScheduleAnyway
nodeSelector: {}
tolerations: []
priorityClassName: ""
podAnnotations: {}
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}

clusterDomain: cluster.local
# How long your DNS may give a pod's old address. A rollout waits this long at each pod, so that all can find it before the next stops.
dnsCacheSeconds: 30

networkPolicy:
  enabled: true
  # Who may reach the client port, as NetworkPolicy peers. Include Prometheus. Empty is anyone.
  clients: []

# Each Secret named below has its token under the key "token".

proxy:
  # A sidecar is described for each of these Secrets.
  tokenSecrets: []
  port: 8432
  metricsPort: 8433
  resources:
    requests: {cpu: 100m, memory: 64Mi}

monitoring:
  # A token of the role monitor. It turns on the Prometheus Operator's resources, and the dashboard.
  tokenSecret: ""
  # Labels by which your Prometheus selects those resources.
  labels: {}

backup:
  # A token of the role backup. It turns on the scheduled backup.
  tokenSecret: ""
  # A PersistentVolumeClaim of yours, best on other storage than the nodes'.
  claimName: ""
  schedule: "17 3 * * *"
  keep: 7
  resources:
    requests: {cpu: 100m, memory: 256Mi}
