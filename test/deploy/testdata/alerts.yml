# For promtool. Each alert is quiet at one time and fires at a later one, beside series that must not set it off.
rule_files: [rules.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="kindred", instance="a"}', values: 1 0x10}
      - {series: 'up{job="kindred", instance="b"}', values: 1x11}
      - {series: 'up{job="other", instance="c"}', values: 0x11}
    alert_rule_test:
      - {alertname: KindredNodeDown, eval_time: 2m}
      - alertname: KindredNodeDown
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: warning, job: kindred, instance: a}
            exp_annotations: {summary: "a does not answer. If it has exited, the end of its log says why."}
  - interval: 1m
    input_series:
      - {series: 'kindred_joined{job="kindred", instance="a"}', values: 0x10}
      - {series: 'kindred_joined{job="kindred", instance="b"}', values: 0x3 1x7}
    alert_rule_test:
      - {alertname: KindredNoCluster, eval_time: 4m}
      - alertname: KindredNoCluster
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: warning, job: kindred, instance: a}
            exp_annotations: {summary: "a has not founded or joined a cluster. Its log says what it is waiting for."}
  - interval: 1m
    input_series:
      - {series: 'kindred_slots_unavailable{job="kindred", instance="a"}', values: 0 0 7x5}
      - {series: 'kindred_slots_unavailable{job="kindred", instance="b"}', values: 0x7}
    alert_rule_test:
      - {alertname: KindredSlotsUnavailable, eval_time: 2m}
      - alertname: KindredSlotsUnavailable
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical, job: kindred, instance: a}
            exp_annotations: {summary: "a reaches no majority of 7 slots, and refuses their writes and strong reads."}
  - interval: 1m
    input_series:
      - {series: 'kindred_slots_short{job="kindred", instance="a"}', values: 0 241x15}
      - {series: 'kindred_slots_short{job="kindred", instance="b"}', values: 0 200x15}
    alert_rule_test:
      - {alertname: KindredSlotsShortOfCopies, eval_time: 10m}
      - alertname: KindredSlotsShortOfCopies
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: critical, job: kindred}
            exp_annotations: {summary: "241 slots lack a copy. Run kindred status, then bring the node back or add another."}
  - interval: 1m
    input_series:
      - {series: 'kindred_peer_lag_seconds{job="kindred", instance="a", peer="b"}', values: 11x10}
      - {series: 'kindred_peer_up{job="kindred", instance="a", peer="b"}', values: 1x10}
      - {series: 'kindred_peer_lag_seconds{job="kindred", instance="a", peer="down"}', values: 99x10}
      - {series: 'kindred_peer_up{job="kindred", instance="a", peer="down"}', values: 0x10}
      - {series: 'kindred_peer_lag_seconds{job="kindred", instance="a", peer="near"}', values: 9x10}
      - {series: 'kindred_peer_up{job="kindred", instance="a", peer="near"}', values: 1x10}
    alert_rule_test:
      - {alertname: KindredReplicaLagging, eval_time: 4m}
      - alertname: KindredReplicaLagging
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: warning, job: kindred, peer: b}
            exp_annotations: {summary: "b is 11s behind, so its global queries are that stale."}
  - interval: 1m
    input_series:
      - {series: 'kindred_disk_free_bytes{job="kindred", instance="a"}', values: 2147483648 943718400x10}
      - {series: 'kindred_storage_bytes{job="kindred", instance="a"}', values: 1e6x11}
      - {series: 'kindred_disk_free_bytes{job="kindred", instance="b"}', values: 2147483648x11}
      - {series: 'kindred_storage_bytes{job="kindred", instance="b"}', values: 8e9x11}
    alert_rule_test:
      - {alertname: KindredDiskLow, eval_time: 5m}
      - alertname: KindredDiskLow
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical, job: kindred, instance: a}
            exp_annotations: {summary: "a has 900MiB of disk left. Near 512 MiB the node stands down, or commits stop."}
  - interval: 1m
    input_series:
      - {series: 'kindred_disk_free_bytes{job="kindred", instance="a"}', values: 2147483648x11}
      - {series: 'kindred_storage_bytes{job="kindred", instance="a"}', values: 8e9 9e9x10}
    alert_rule_test:
      - {alertname: KindredDiskLow, eval_time: 5m}
      - alertname: KindredDiskLow
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical, job: kindred, instance: a}
            exp_annotations: {summary: "a has 2GiB of disk left. Near 512 MiB the node stands down, or commits stop."}
  - interval: 1m
    input_series:
      - {series: 'kindred_peer_stood_down{job="kindred", instance="a", peer="b"}', values: 0 1x5}
      - {series: 'kindred_peer_stood_down{job="kindred", instance="a", peer="c"}', values: 0x6}
    alert_rule_test:
      - {alertname: KindredNodeStoodDown, eval_time: 1m}
      - alertname: KindredNodeStoodDown
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical, job: kindred, peer: b}
            exp_annotations: {summary: "b has stood down, because its disk is short of space or hangs. kindred status says which."}
  - interval: 1m
    input_series:
      - {series: 'kindred_disk_free_bytes{job="kindred", instance="a"}', values: 10000000000-10000000x120}
      - {series: 'kindred_disk_free_bytes{job="kindred", instance="b"}', values: 10000000000-1000000x120}
    alert_rule_test:
      - {alertname: KindredDiskFilling, eval_time: 59m}
      - alertname: KindredDiskFilling
        eval_time: 2h
        exp_alerts:
          - exp_labels: {severity: warning, job: kindred, instance: a}
            exp_annotations: {summary: "At this pace the disk of a is full within a day."}
  - interval: 1m
    input_series:
      - {series: 'kindred_requests_total{job="kindred", instance="a", code="OK"}', values: 0+98x15}
      - {series: 'kindred_requests_total{job="kindred", instance="a", code="Unavailable"}', values: 0+2x15}
      - {series: 'kindred_requests_total{job="kindred", instance="b", code="OK"}', values: 0+50x15}
      - {series: 'kindred_requests_total{job="kindred", instance="b", code="Aborted"}', values: 0+50x15}
    alert_rule_test:
      - {alertname: KindredRequestsFailing, eval_time: 5m}
      - alertname: KindredRequestsFailing
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: critical, job: kindred, instance: a}
            exp_annotations: {summary: "a fails 2% of its requests."}
  - interval: 1m
    input_series:
      - {series: 'kindred_request_duration_seconds_bucket{job="kindred", instance="a", method="Datastore.Lookup", le="1"}', values: 0+90x20}
      - {series: 'kindred_request_duration_seconds_bucket{job="kindred", instance="a", method="Datastore.Lookup", le="+Inf"}', values: 0+100x20}
      - {series: 'kindred_request_duration_seconds_bucket{job="kindred", instance="b", method="Datastore.Commit", le="1"}', values: 0+90x20}
      - {series: 'kindred_request_duration_seconds_bucket{job="kindred", instance="b", method="Datastore.Commit", le="+Inf"}', values: 0+100x20}
    alert_rule_test:
      - {alertname: KindredLookupsSlow, eval_time: 10m}
      - alertname: KindredLookupsSlow
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, job: kindred, instance: a}
            exp_annotations: {summary: "One lookup in a hundred on a takes over 1s."}
  - interval: 1m
    input_series:
      - {series: 'kindred_commits_throttled_total{job="kindred", instance="a"}', values: 0+1x20}
      - {series: 'kindred_commits_throttled_total{job="calm", instance="c"}', values: 5x20}
    alert_rule_test:
      - {alertname: KindredCommitsThrottled, eval_time: 10m}
      - alertname: KindredCommitsThrottled
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, job: kindred}
            exp_annotations: {summary: "An entity group is written faster than its ceiling allows. kindred top names it."}
  - interval: 1m
    input_series:
      - {series: 'kindred_elections_total{job="kindred", instance="a"}', values: 0+1200x30}
      - {series: 'kindred_slots_short{job="kindred", instance="a"}', values: 0x30}
      - {series: 'kindred_elections_total{job="node down", instance="c"}', values: 0+1200x30}
      - {series: 'kindred_slots_short{job="node down", instance="c"}', values: 241x30}
    alert_rule_test:
      - {alertname: KindredElectionsFrequent, eval_time: 15m}
      - alertname: KindredElectionsFrequent
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning, job: kindred}
            exp_annotations: {summary: "Groups keep changing leader although every node is up. Look for a stalling disk or a lossy link."}
  - interval: 1m
    input_series:
      - {series: 'kindred_node_info{job="kindred", instance="a", version="v1"}', values: 1x400}
      - {series: 'kindred_node_info{job="kindred", instance="b", version="v2"}', values: 1x400}
      - {series: 'kindred_node_info{job="same", instance="c", version="v1"}', values: 1x400}
      - {series: 'kindred_node_info{job="same", instance="d", version="v1"}', values: 1x400}
    alert_rule_test:
      - {alertname: KindredVersionsMixed, eval_time: 5h}
      - alertname: KindredVersionsMixed
        eval_time: 6h
        exp_alerts:
          - exp_labels: {severity: warning, job: kindred}
            exp_annotations: {summary: "The nodes run different versions. Finish the upgrade, or roll it back."}
  - interval: 1m
    input_series:
      - {series: 'kindred_certificate_expiry_timestamp_seconds{job="kindred", instance="a", certificate="node"}', values: 2592600x30}
      - {series: 'kindred_certificate_expiry_timestamp_seconds{job="kindred", instance="a", certificate="authority"}', values: 9e7x30}
    alert_rule_test:
      - {alertname: KindredCertificateExpiring, eval_time: 20m}
      - alertname: KindredCertificateExpiring
        eval_time: 21m
        exp_alerts:
          - exp_labels: {severity: warning, job: kindred, instance: a, certificate: node}
            exp_annotations: {summary: "The node certificate of a ends within 30 days."}
  - interval: 1m
    input_series:
      - {series: 'kindred_token_expiry_timestamp_seconds{job="kindred", instance="a", token="shop"}', values: 2592600x30}
      - {series: 'kindred_token_expiry_timestamp_seconds{job="kindred", instance="b", token="shop"}', values: 2592600x30}
      - {series: 'kindred_token_expiry_timestamp_seconds{job="kindred", instance="a", token="root"}', values: 9e7x30}
    alert_rule_test:
      - {alertname: KindredTokenExpiring, eval_time: 20m}
      - alertname: KindredTokenExpiring
        eval_time: 21m
        exp_alerts:
          - exp_labels: {severity: warning, job: kindred, token: shop}
            exp_annotations: {summary: "The token shop ends within 30 days. Rotate it, or revoke it."}
  - interval: 1m
    input_series:
      - {series: 'kindred_backup_age_seconds{job="kindred", instance="a"}', values: 93000+60x90}
    alert_rule_test:
      - {alertname: KindredBackupOld, eval_time: 70m}
      - alertname: KindredBackupOld
        eval_time: 71m
        exp_alerts:
          - exp_labels: {severity: critical, job: kindred}
            exp_annotations: {summary: "No backup of the last 26 hours has been read back whole."}
  - interval: 1m
    input_series:
      - {series: 'kindred_proxy_ready{job="kindred-proxy", instance="a"}', values: 1 0x5}
      - {series: 'kindred_proxy_ready{job="kindred-proxy", instance="b"}', values: 1x6}
    alert_rule_test:
      - {alertname: KindredProxyCutOff, eval_time: 1m}
      - alertname: KindredProxyCutOff
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical, job: kindred-proxy, instance: a}
            exp_annotations: {summary: "The proxy at a has no node to use. Its log says why."}
  - interval: 1m
    input_series:
      - {series: 'kindred_ttl_paused{job="kindred", instance="a"}', values: 0 1x10}
      - {series: 'kindred_ttl_paused{job="kindred", instance="b"}', values: 0x11}
    alert_rule_test:
      - {alertname: KindredTTLPaused, eval_time: 5m}
      - alertname: KindredTTLPaused
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, job: kindred, instance: a}
            exp_annotations: {summary: "TTL deletes nothing at a, since the nodes' clocks disagree."}
