package bench_test

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kindred-db/kindred/internal/client/bench"
)

// contender's transactions are whole, unless the memory's update spoils them.
type contender struct{ *memory }

func (c contender) Transact(ctx context.Context, ids []string, change func([]bench.Record)) error {
	return c.Update(ctx, ids, change)
}

func (c contender) TransactOldest(_ context.Context, _ time.Time, change func([]bench.Record)) error {
	defer c.enter()()
	oldest := slices.SortedFunc(maps.Values(c.records), func(a, b bench.Record) int { return a.Updated.Compare(b.Updated) })[:1]
	change(oldest)
	if c.update != nil {
		return c.update(oldest)
	}
	c.put(oldest)
	return nil
}

func contended(t *testing.T, test func(*testing.T, *memory, *bench.Bench)) {
	synctest.Test(t, func(t *testing.T) {
		m := &memory{records: map[string]bench.Record{}}
		b, err := bench.Load(t.Context(), []bench.Store{contender{m}}, 250)
		if err != nil {
			t.Fatal(err)
		}
		test(t, m, b)
	})
}

func TestContendedWorkloadsCountWhatTheyDid(t *testing.T) {
	contended(t, func(t *testing.T, m *memory, b *bench.Bench) {
		for name, want := range map[string]int{"hot-counter": 1000, "hot-queue": 500, "hot-transfer": 1000} {
			if got, err := run(t, b, name); got.Operations != want || got.Conflicts != 0 {
				t.Errorf("%s gave %+v, %v; want %d operations", name, got, err, want)
			}
		}
		calls := 0
		m.update = func(changed []bench.Record) error {
			calls++
			if calls%4 == 0 {
				return bench.ErrConflict
			}
			m.put(changed)
			return nil
		}
		if got, err := run(t, b, "hot-counter"); got.Operations != 750 || got.Conflicts != 250 {
			t.Errorf("a counter that gives up one time in four gave %+v, %v", got, err)
		}
		if err := b.Audit(t.Context()); err != nil {
			t.Error(err)
		}
	})
}

func TestLostIncrementsAndLeasesAreNoticed(t *testing.T) {
	contended(t, func(t *testing.T, m *memory, b *bench.Bench) {
		m.update = func([]bench.Record) error { return nil }
		if _, err := run(t, b, "hot-queue"); err == nil || !strings.Contains(err.Error(), "two workers") {
			t.Errorf("a queue that forgets its leases gave %v", err)
		}
		if _, err := run(t, b, "hot-counter"); err != nil {
			t.Fatal(err)
		}
		if err := b.Audit(t.Context()); err == nil || !strings.Contains(err.Error(), "off by -1000") {
			t.Errorf("the audit of a counter that forgets gave %v", err)
		}
	})
}

func TestContentionNeedsARetryLoop(t *testing.T) {
	loaded(t, func(t *testing.T, _ *memory, b *bench.Bench) {
		if _, err := run(t, b, "hot-counter"); !errors.Is(err, errors.ErrUnsupported) {
			t.Errorf("got %v", err)
		}
	})
}
