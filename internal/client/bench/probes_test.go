package bench_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/kindred-db/kindred/internal/client/bench"
)

// follower shows a record some time after it was made.
type follower struct {
	*memory
	behind  time.Duration
	refuses bool
}

func (f *follower) Insert(ctx context.Context, records []bench.Record) error {
	if f.refuses {
		time.Sleep(time.Millisecond)
		return status.Error(codes.ResourceExhausted, "busy")
	}
	return f.memory.Insert(ctx, records)
}

func (f *follower) Shows(ctx context.Context, id string) (bool, error) {
	record, err := f.Get(ctx, id)
	return time.Since(record.Updated) >= f.behind, err
}

func (f *follower) StrongNewest(ctx context.Context, limit int) ([]bench.Record, error) {
	return f.Newest(ctx, limit)
}

func TestProbes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := &memory{records: map[string]bench.Record{}}
		slow := &follower{memory: m, behind: 8 * time.Millisecond}
		b, err := bench.Load(t.Context(), []bench.Store{&follower{memory: m}, slow}, 250)
		if err != nil {
			t.Fatal(err)
		}
		if got, err := run(t, b, "idle-write"); got.Operations != 10 || len(m.records) != 250 {
			t.Errorf("idle-write gave %+v, %v, and left %d records", got, err, len(m.records))
		}
		// The store takes its millisecond before it reads, and none to commit.
		if got, err := run(t, b, "commit-25"); got.Operations != 10 || got.P99 != 0 {
			t.Errorf("commit-25 timed more than the commit: %+v, %v", got, err)
		}
		// The insert takes the first of the eight milliseconds.
		if got, err := run(t, b, "lag"); got.P50 != 7*time.Millisecond || got.WritesBeside != 1280 {
			t.Errorf("lag gave %+v, %v", got, err)
		}
		slow.refuses = true
		if got, err := run(t, b, "overload"); got.Operations != 10_000 || got.Refusals != 10_000 {
			t.Errorf("overload gave %+v, %v", got, err)
		}
		if _, err := run(t, b, "insert"); status.Code(err) != codes.ResourceExhausted {
			t.Errorf("a refusal at ordinary load gave %v", err)
		}
		if err := b.Audit(t.Context()); err != nil {
			t.Error(err)
		}
	})
}
