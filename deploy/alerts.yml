# Prometheus alert rules for Kindred. They expect its nodes in a job named kindred.
groups:
  - name: kindred
    rules:
      - alert: KindredNodeDown
        expr: up{job="kindred"} == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does not answer. If it has exited, the end of its log says why."
      - alert: KindredNoCluster
        expr: kindred_joined == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has not founded or joined a cluster. Its log says what it is waiting for."
      - alert: KindredSlotsUnavailable
        expr: kindred_slots_unavailable > 0
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} reaches no majority of {{ $value }} slots, and refuses their writes and strong reads."
      - alert: KindredSlotsShortOfCopies
        expr: max by (job) (kindred_slots_short) > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} slots lack a copy. Run kindred status, then bring the node back or add another."
      - alert: KindredReplicaLagging
        expr: max by (job, peer) (kindred_peer_lag_seconds and kindred_peer_up == 1) > 10
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.peer }} is {{ $value | humanizeDuration }} behind, so its global queries are that stale."
      - alert: KindredDiskLow
        expr: kindred_disk_free_bytes < 2^30 or kindred_disk_free_bytes < kindred_storage_bytes / 4
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has {{ $value | humanize1024 }}B of disk left. Near 512 MiB the node stands down, or commits stop."
      - alert: KindredNodeStoodDown
        expr: max by (job, peer) (kindred_peer_stood_down) == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.peer }} has stood down, because its disk is short of space or hangs. kindred status says which."
      - alert: KindredDiskFilling
        expr: predict_linear(kindred_disk_free_bytes[6h], 24 * 3600) < 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "At this pace the disk of {{ $labels.instance }} is full within a day."
      - alert: KindredRequestsFailing
        expr: |
          sum by (job, instance) (rate(kindred_requests_total{code=~"Unavailable|Unknown|Internal|DeadlineExceeded|ResourceExhausted"}[5m]))
            / sum by (job, instance) (rate(kindred_requests_total[5m])) > 0.01
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} fails {{ $value | humanizePercentage }} of its requests."
      - alert: KindredLookupsSlow
        expr: histogram_quantile(0.99, sum by (job, instance, le) (rate(kindred_request_duration_seconds_bucket{method="Datastore.Lookup"}[5m]))) > 0.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "One lookup in a hundred on {{ $labels.instance }} takes over {{ $value | humanizeDuration }}."
      - alert: KindredCommitsThrottled
        expr: sum by (job) (rate(kindred_commits_throttled_total[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "An entity group is written faster than its ceiling allows. kindred top names it."
      - alert: KindredElectionsFrequent
        expr: sum by (job) (rate(kindred_elections_total[5m])) > 10 and max by (job) (kindred_slots_short) == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Groups keep changing leader although every node is up. Look for a stalling disk or a lossy link."
      - alert: KindredVersionsMixed
        expr: count by (job) (count by (job, version) (kindred_node_info)) > 1
        for: 6h
        labels: {severity: warning}
        annotations:
          summary: "The nodes run different versions. Finish the upgrade, or roll it back."
      - alert: KindredCertificateExpiring
        expr: kindred_certificate_expiry_timestamp_seconds - time() < 30 * 86400
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.certificate }} certificate of {{ $labels.instance }} ends within 30 days."
      - alert: KindredTokenExpiring
        expr: max by (job, token) (kindred_token_expiry_timestamp_seconds) - time() < 30 * 86400
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The token {{ $labels.token }} ends within 30 days. Rotate it, or revoke it."
      - alert: KindredTTLPaused
        expr: kindred_ttl_paused == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "TTL deletes nothing at {{ $labels.instance }}, since the nodes' clocks disagree."
      - alert: KindredBackupOld
        expr: min by (job) (kindred_backup_age_seconds) > 26 * 3600
        for: 1h
        labels: {severity: critical}
        annotations:
          summary: "No backup of the last 26 hours has been read back whole."
      - alert: KindredProxyCutOff
        expr: kindred_proxy_ready == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The proxy at {{ $labels.instance }} has no node to use. Its log says why."
