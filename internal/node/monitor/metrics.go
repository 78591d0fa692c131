package monitor

import (
	"context"
	"math"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

// Describe implements prometheus.Collector. It describes nothing, which leaves the collector unchecked.
func (*Monitor) Describe(chan<- *prometheus.Desc) {}

// Collect implements prometheus.Collector. All of its work is done here, and none on a request's path.
func (m *Monitor) Collect(out chan<- prometheus.Metric) {
	describe := func(name, help string, labels prometheus.Labels) *prometheus.Desc {
		return prometheus.NewDesc("kindred_"+name, help, nil, labels)
	}
	gauge := func(name, help string, value float64, labels prometheus.Labels) {
		out <- prometheus.MustNewConstMetric(describe(name, help, labels), prometheus.GaugeValue, value)
	}
	counter := func(name, help string, value int64, labels prometheus.Labels) {
		out <- prometheus.MustNewConstMetric(describe(name+"_total", help, labels), prometheus.CounterValue, float64(value))
	}
	catalog := m.cluster.Catalog()
	gauge("joined", "1 once the node has founded or joined a cluster.", oneIf(catalog != nil), nil)
	if catalog == nil {
		return
	}
	ctx, cancel := m.sched.WithTimeout(context.Background(), askTime)
	defer cancel()
	r, err := m.Report(ctx)
	if err != nil {
		out <- prometheus.NewInvalidMetric(prometheus.NewInvalidDesc(err), err)
		return
	}

	gauge("node_info", "Always 1.", 1, prometheus.Labels{"version": r.Version, "cluster_id": catalog.Cluster.String(), "node_id": m.endpoint.ID().String()})
	gauge("cluster_level", "The cluster's level, which bounds what its nodes send and store.", float64(catalog.Level), nil)
	gauge("node_max_level", "The highest level at which this node's version can run.", float64(r.Levels.Max), nil)
	gauge("read_only", "1 while the cluster refuses writes on an operator's word.", oneIf(catalog.ReadOnly), nil)
	backupAge := math.Inf(1)
	if catalog.BackedUp != 0 {
		backupAge = max(m.clock.Now().Sub(catalog.BackedUp), 0).Seconds()
	}
	gauge("backup_age_seconds", "Age of the data in the latest backup that was read back whole, or +Inf if there is none.", backupAge, nil)
	gauge("awake_groups", "Groups in memory.", float64(r.AwakeGroups), nil)
	gauge("unsure_seats", "Seats that hold an election for each waking, after a crash.", float64(r.UnsureSeats), nil)
	gauge("locks", "Parts of transactions that are prepared and not yet resolved.", float64(r.Locks), nil)
	counter("wakes", "Times that a group was woken.", r.Wakes, nil)
	counter("elections", "Times that this node stood for election in a group.", r.Elections, nil)
	counter("groups_reclaimed", "Empty entity groups whose records were dropped.", m.host.Counters.Reclaimed.Load(), nil)
	counter("syncs", "Syncs of the store.", r.Syncs, nil)
	counter("snapshots_installed", "State transfers: entity groups received whole from another replica.", r.SnapshotsInstalled, nil)
	counter("commits_delayed", "Commits that waited for a turn under a group's ceiling.", r.CommitsDelayed, nil)
	counter("commits_throttled", "Commits that waited for a turn in vain.", r.CommitsRefused, nil)
	counter("conflicts", "Times that a group refused a transaction for a conflict.", r.Conflicts, nil)
	counter("leaderless_reads", "Strong reads that had no leader to ask, and so wrote to their group.", m.host.Counters.Leaderless.Load(), nil)
	locks := &m.host.Counters.Claims
	gauge("lock_waiters", "Calls that wait for a transaction's lock, in the groups that this node leads.", float64(locks.Waiting.Load()), nil)
	counter("lock_timeouts", "Waits for a lock that ran out, or found the line full.", locks.Refusals.Load(), nil)
	counter("lock_yields", "Times that a transaction gave up its locks to an older one.", locks.Yields.Load(), nil)
	waited := describe("lock_wait_seconds", "Waits for a lock that have ended.", nil)
	out <- prometheus.MustNewConstSummary(waited, uint64(locks.Waits.Load()), time.Duration(locks.Waited.Load()).Seconds(), nil)
	expired := m.expirer.Deleted.Load()
	counter("ttl_deletions", "Expired entities that this node has deleted.", expired, nil)
	delay := describe("ttl_deletion_delay_seconds", "Time from an entity's expiry to its deletion.", nil)
	out <- prometheus.MustNewConstSummary(delay, uint64(expired), float64(m.expirer.Delay.Load())/1000, nil)
	gauge("ttl_paused", "1 while TTL deletes nothing, because the nodes' clocks disagree.", oneIf(len(catalog.TTL) > 0 && m.expirer.Paused.Load()), nil)
	if r.Disk != nil {
		gauge("storage_bytes", "Size of the store on disk.", float64(r.Disk.UsedBytes), nil)
		gauge("disk_free_bytes", "Space left on the store's file system.", float64(r.Disk.FreeBytes), nil)
	}
	if r.Certificates != nil {
		for name, end := range r.Certificates.Expiries {
			gauge("certificate_expiry_timestamp_seconds", "When a certificate of this node ends.", float64(end.Unix()), prometheus.Labels{"certificate": name})
		}
	}
	for _, token := range catalog.Tokens {
		if !token.Expires.IsZero() {
			gauge("token_expiry_timestamp_seconds", "When a token ends.", float64(token.Expires.Unix()), prometheus.Labels{"token": token.Name})
		}
	}

	copies := CountCopies(catalog, m.endpoint.Up)
	gauge("slots", "Slots, the shares into which the cluster's data is divided.", float64(copies.Slots), nil)
	gauge("slots_short", "Slots with a copy that is not in service.", float64(copies.SlotsShort), nil)
	gauge("slots_unavailable", "Slots with no majority within this node's reach.", float64(copies.SlotsUnavailable), nil)
	gauge("slots_moving", "Slots with a copy on its way to another node.", float64(catalog.Moving()), nil)
	gauge("spare_nodes", "How many more nodes can fail with every slot still in service.", float64(copies.CanLose), nil)
	for id, b := range r.Backlogs {
		name := nameOf(catalog, id)
		labels := prometheus.Labels{"peer": name.Addr, "peer_id": name.ID}
		gauge("peer_up", "1 if this node and the peer hear each other.", oneIf(m.endpoint.Up(id)), labels)
		gauge("peer_stood_down", "1 if the peer has stood down because its disk is short of space or hangs.", oneIf(m.endpoint.StoodDown(id)), labels)
		gauge("peer_lag_seconds", "Age of the oldest entry applied here that the peer is not known to have applied.", b.Age.Seconds(), labels)
		gauge("peer_debts", "Entity groups in which the peer is further behind than load explains.", float64(b.Overdue), labels)
	}

	for method, requests := range r.Requests {
		for code, n := range requests.ByCode {
			counter("requests", "RPCs answered, over gRPC or HTTP.", int64(n), prometheus.Labels{"method": method, "code": code})
		}
		buckets, count := map[float64]uint64{}, uint64(0)
		for i, n := range requests.ByLatency {
			count += n
			if i < len(LatencyBounds) {
				buckets[LatencyBounds[i]] = count
			}
		}
		desc := describe("request_duration_seconds", "Time to answer an RPC.", prometheus.Labels{"method": method})
		out <- prometheus.MustNewConstHistogram(desc, count, requests.Seconds, buckets)
	}
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
