package monitor_test

import (
	"math"
	"testing"
	"time"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/model/entity"
	"github.com/kindred-db/kindred/internal/opsapi"
	"github.com/kindred-db/kindred/internal/testkit/trial"
	"github.com/kindred-db/kindred/placement"
)

var pessimistic = trial.Shape{Nodes: 5, Settings: placement.Settings{Mode: placement.Firestore, Concurrency: placement.Pessimistic}}

// lock begins a transaction by reading some books.
func (w world) lock(node int, books ...string) []byte {
	req := &pb.LookupRequest{ProjectId: "p", ReadOptions: &pb.ReadOptions{ConsistencyType: &pb.ReadOptions_NewTransaction{NewTransaction: &pb.TransactionOptions{}}}}
	for _, book := range books {
		req.Keys = append(req.Keys, page(book))
	}
	reply, err := w.Client(node).Lookup(ctx, req)
	w.ok(err)
	return reply.GetTransaction()
}

func (w world) waits(limit int) opsapi.LockWaits {
	waits, err := w.monitor(4).Waits(ctx, limit)
	w.ok(err)
	return waits
}

// metrics sums each gauge and counter over the running nodes. A summary gives a _count and a _sum.
func (w world) metrics() map[string]float64 {
	sums := map[string]float64{}
	for _, m := range w.Machines {
		if !m.Running() {
			continue
		}
		// A registry would collect on a goroutine of its own, outside the simulator.
		collected := make(chan prometheus.Metric, 1000)
		m.Node.Monitor.Collect(collected)
		close(collected)
		registry := prometheus.NewRegistry()
		registry.MustRegister(replay(collected))
		families, err := registry.Gather()
		w.ok(err)
		for _, family := range families {
			for _, series := range family.GetMetric() {
				sums[family.GetName()] += series.GetGauge().GetValue() + series.GetCounter().GetValue()
				sums[family.GetName()+"_count"] += float64(series.GetSummary().GetSampleCount())
				sums[family.GetName()+"_sum"] += series.GetSummary().GetSampleSum()
			}
		}
	}
	return sums
}

type replay chan prometheus.Metric

func (replay) Describe(chan<- *prometheus.Desc) {}

func (r replay) Collect(out chan<- prometheus.Metric) {
	for metric := range r {
		out <- metric
	}
}

func (w world) expectMetrics(want map[string]float64) {
	w.Helper()
	got := w.metrics()
	for name, value := range want {
		if sum, exported := got[name]; !exported || !about(sum, value) {
			w.Errorf("%s is %v, want %v", name, sum, value)
		}
	}
}

func about(got, want float64) bool { return math.Abs(got-want) < 0.2 }

func TestWaitsShowWhoWaitsForWhom(t *testing.T) {
	simulate(t, pessimistic, func(w world) {
		holder := w.lock(0, "a", "b")
		w.World.Sleep(time.Second)
		w.script.Go(func() {
			if _, err := w.Client(1).Commit(ctx, writing("x", "a")); !dberr.Is(err, dberr.Aborted) {
				w.Errorf("a write that waited in vain got %v", err)
			}
		})
		w.World.Sleep(time.Second)
		w.script.Go(func() {
			_, err := w.Client(2).Commit(ctx, writing("x", "b"))
			w.ok(err)
		})
		w.World.Sleep(time.Second)
		w.script.Go(func() { w.lock(3, "b") })
		w.World.Sleep(time.Second)

		waits := w.waits(10)
		if waits.Waiting != 3 || len(waits.Longest) != 3 || len(waits.Unheard) != 0 || waits.Longest[0].Holder == nil {
			w.Errorf("got %+v", waits)
			return
		}
		name := waits.Longest[0].Holder.Transaction
		for i, book := range []string{"a", "b", "b"} {
			got, plain := waits.Longest[i], i < 2
			if got.Group != literal(book) || got.Waiter.Node.ID != w.id(i+1) || got.Writes != plain || (got.Waiter.Transaction == "") != plain ||
				got.Waiter.Transaction == name || !about(got.WaitedSeconds, float64(3-i)) {
				w.Errorf("wait %d is %+v", i+1, got)
			}
			if h := got.Holder; h == nil || h.Transaction != name || h.Node.ID != w.id(0) || !about(h.AgeSeconds, 4) || !about(got.HeldSeconds, 4) {
				w.Errorf("wait %d is for %+v, which has held on for %v s", i+1, h, got.HeldSeconds)
			}
		}
		if one := w.waits(1); one.Waiting != 3 || len(one.Longest) != 1 || one.Longest[0].Group != literal("a") {
			w.Errorf("under a limit of one: %+v", one)
		}
		w.expectMetrics(map[string]float64{"kindred_lock_waiters": 3, "kindred_lock_wait_seconds_count": 0, "kindred_lock_timeouts_total": 0})

		w.World.Sleep(2500 * time.Millisecond)
		_, err := w.Client(0).Rollback(ctx, &pb.RollbackRequest{ProjectId: "p", Transaction: holder})
		w.ok(err)
		w.World.Sleep(time.Second)
		if after := w.waits(10); after.Waiting != 0 || len(after.Longest) != 0 {
			w.Errorf("after the holder's end: %+v", after)
		}
		w.expectMetrics(map[string]float64{
			"kindred_lock_waiters": 0, "kindred_lock_timeouts_total": 1, "kindred_lock_yields_total": 0,
			"kindred_lock_wait_seconds_count": 3, "kindred_lock_wait_seconds_sum": 5 + 4.5 + 3.5,
		})
	})
}

func TestALostLeaderShowsInWaitsAndMetrics(t *testing.T) {
	simulate(t, pessimistic, func(w world) {
		g, err := w.monitor(4).Group(ctx, entity.EncodeKey(page("a")))
		w.ok(err)
		leader := 0
		for w.id(leader) != g.Replicas[0].ID {
			leader++
		}
		w.expectMetrics(map[string]float64{"kindred_leaderless_reads_total": 0})
		w.CutPower(leader)
		w.World.Sleep(time.Second)
		other := (leader + 1) % len(w.Machines)
		_, err = w.Client(other).Lookup(ctx, &pb.LookupRequest{ProjectId: "p", Keys: []*pb.Key{page("a")}})
		w.ok(err)
		w.expectMetrics(map[string]float64{"kindred_leaderless_reads_total": 1})
		if waits, err := w.monitor(other).Waits(ctx, 10); err != nil || len(waits.Unheard) != 1 || waits.Unheard[0].ID != g.Replicas[0].ID {
			w.Errorf("got %+v, %v", waits, err)
		}
	})
}
