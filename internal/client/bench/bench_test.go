package bench_test

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kindred-db/kindred/internal/client/bench"
)

// memory is a Store whose every call takes a millisecond of a fake clock.
type memory struct {
	mu      sync.Mutex
	records map[string]bench.Record
	// update, if set, replaces a transaction's commit.
	update func(changed []bench.Record) error
}

func (m *memory) enter() func() {
	time.Sleep(time.Millisecond)
	m.mu.Lock()
	return m.mu.Unlock
}

func (m *memory) put(records []bench.Record) {
	for _, r := range records {
		m.records[r.ID] = r
	}
}

func (m *memory) Insert(_ context.Context, records []bench.Record) error {
	defer m.enter()()
	m.put(records)
	return nil
}

func (m *memory) Get(_ context.Context, id string) (bench.Record, error) {
	defer m.enter()()
	return m.records[id], nil
}

func (m *memory) Newest(_ context.Context, limit int) ([]bench.Record, error) {
	defer m.enter()()
	return slices.SortedFunc(maps.Values(m.records), func(a, b bench.Record) int { return b.Updated.Compare(a.Updated) })[:limit], nil
}

func (m *memory) Update(_ context.Context, ids []string, change func([]bench.Record)) error {
	defer m.enter()()
	var records []bench.Record
	for _, id := range ids {
		records = append(records, m.records[id])
	}
	change(records)
	if m.update != nil {
		return m.update(records)
	}
	m.put(records)
	return nil
}

func loaded(t *testing.T, test func(*testing.T, *memory, *bench.Bench)) {
	synctest.Test(t, func(t *testing.T) {
		m := &memory{records: map[string]bench.Record{}}
		b, err := bench.Load(t.Context(), []bench.Store{m}, 250)
		if err != nil || len(m.records) != 250 {
			t.Fatalf("loaded %d records: %v", len(m.records), err)
		}
		test(t, m, b)
	})
}

func run(t *testing.T, b *bench.Bench, name string) (bench.Result, error) {
	chosen, err := bench.Select(bench.All(), []string{name})
	if err != nil {
		return bench.Result{}, err
	}
	return b.Run(t.Context(), chosen[0], 10*time.Millisecond)
}

func TestEveryWorkloadCountsWhatItDid(t *testing.T) {
	loaded(t, func(t *testing.T, m *memory, b *bench.Bench) {
		for _, w := range bench.Workloads() {
			want := bench.Result{Operations: 10 * w.Clients * w.Weight, Elapsed: 10 * time.Millisecond, P50: time.Millisecond, P99: time.Millisecond}
			if got, err := run(t, b, w.Name); got != want {
				t.Errorf("%s gave %+v, %v; want %+v", w.Name, got, err, want)
			}
		}
		if want := 250 + 10 + 1280 + 8000; len(m.records) != want || b.Records() != want {
			t.Errorf("the store holds %d records and the count is %d, want %d", len(m.records), b.Records(), want)
		}
		if err := b.Audit(t.Context()); err != nil {
			t.Error(err)
		}
	})
}

func TestConflictsAreNotOperations(t *testing.T) {
	loaded(t, func(t *testing.T, m *memory, b *bench.Bench) {
		calls := 0
		m.update = func([]bench.Record) error {
			calls++
			if calls%4 == 0 {
				return bench.ErrConflict
			}
			return nil
		}
		if got, err := run(t, b, "transfer"); got.Operations != 960 || got.Conflicts != 320 {
			t.Errorf("got %+v, %v", got, err)
		}
	})
}

func TestAFaultyStoreGetsNoResult(t *testing.T) {
	loaded(t, func(t *testing.T, m *memory, b *bench.Bench) {
		broken := errors.New("broken")
		m.update = func(changed []bench.Record) error {
			m.put(changed[:1])
			return broken
		}
		if _, err := run(t, b, "transfer"); !errors.Is(err, broken) {
			t.Errorf("a failing store gave %v", err)
		}
		if err := b.Audit(t.Context()); err == nil {
			t.Error("the audit passed half-applied transfers")
		}
		clear(m.records)
		if _, err := run(t, b, "get"); err == nil {
			t.Error("reads of lost records passed")
		}
		if _, err := run(t, b, "scan"); err == nil || !strings.Contains(err.Error(), "get-1, get") {
			t.Errorf("an unknown workload gave %v", err)
		}
	})
}
