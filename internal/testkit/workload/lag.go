package workload

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/kindred-db/kindred/internal/testkit/history"
	"github.com/kindred-db/kindred/internal/testkit/workload/db"
)

// lagMeter has each node write a rising count, and asks each replica which counts it has.
type lagMeter struct {
	*run
	beatKind string

	ackedMu sync.Mutex
	// acked[node][i] is when the count i+1 through that node was acknowledged.
	acked [][]time.Duration
}

func lagTasks(r *run) []func() {
	m := &lagMeter{run: r, beatKind: r.kind + "Beat", acked: make([][]time.Duration, r.Nodes)}
	var tasks []func()
	for node := range r.Nodes {
		for _, act := range []func(context.Context, int) error{m.beat, m.sample} {
			tasks = append(tasks, func() {
				// A failure leaves a gap in the plot.
				_ = r.within(r.Timeout, func(ctx context.Context) error { return act(ctx, node) })
				r.sleep(r.LagEvery/2 + time.Duration(r.intN(int(r.LagEvery))))
			})
		}
	}
	return tasks
}

func (m *lagMeter) beatKey(node int) string { return fmt.Sprintf("%s/%d", m.beatKind, node) }

func (m *lagMeter) beat(ctx context.Context, node int) error {
	// Only this task changes acked[node], so it may read that unlocked.
	count := history.Entity{Key: m.beatKey(node), Values: []int64{int64(len(m.acked[node]) + 1)}}
	if _, err := m.DB.Write(ctx, node, []db.Mutation{{Entity: count}}); err != nil {
		return err
	}
	m.ackedMu.Lock()
	defer m.ackedMu.Unlock()
	m.acked[node] = append(m.acked[node], m.elapsed())
	return nil
}

func (m *lagMeter) sample(ctx context.Context, node int) error {
	lag := history.Lag{Node: node, At: m.elapsed()}
	counts, err := m.DB.Query(ctx, node, db.Query{Kind: m.beatKind, Eventual: true})
	if err != nil {
		return err
	}
	m.ackedMu.Lock()
	defer m.ackedMu.Unlock()
	for writer, acked := range m.acked {
		var seen int64
		if i := slices.IndexFunc(counts, func(e history.Entity) bool { return e.Key == m.beatKey(writer) }); i >= 0 {
			seen = counts[i].Value(0)
		}
		if seen < int64(len(acked)) {
			lag.Behind = max(lag.Behind, lag.At-acked[seen])
		}
	}
	m.history.Lags = append(m.history.Lags, lag)
	return nil
}
