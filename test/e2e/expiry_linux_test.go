package e2e

import (
	"context"
	"errors"
	"flag"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"cloud.google.com/go/datastore"
	"cloud.google.com/go/datastore/apiv1/datastorepb"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

var due = flag.Int("due", 1_000_000, "how many entities TestMassExpiry has expire at once")

type session struct {
	Ends time.Time `datastore:",noindex"`
}

// TestMassExpiry prints how fast TTL works off a backlog, and what that costs clients who would use the whole machine:
//
//	go test ./test/e2e -run TestMassExpiry -v -timeout 0 -scale -due 1000000
func TestMassExpiry(t *testing.T) {
	const batch, baseline = 100, 10 * time.Second
	l := startLoaded(t)
	setPolicy := func(offset string) {
		_, err := l.Node(0).Run(t.Context(), "ttl", "set", "X", "Ends", "--offset", offset)
		check(t, err)
	}
	// The index is kept as they are written. Dropping the offset then makes them all due.
	setPolicy("1000h")
	entities := *due / batch * batch
	l.store(entities, slices.Repeat([]session{{time.Now().Add(-time.Hour)}}, batch))
	l.awaitRest()

	calls, stop := l.saturate()
	defer stop()
	rateDuring := func(wait func()) float64 {
		began, before := time.Now(), calls.Load()
		wait()
		return float64(calls.Load()-before) / time.Since(began).Seconds()
	}
	time.Sleep(baseline / 5)
	before := rateDuring(func() { time.Sleep(baseline) })

	setPolicy("0s")
	// Some went while that command ran, so only the rest are timed.
	first, began := l.expired(), time.Now()
	during := rateDuring(func() {
		// A delete whose answer came too late is not counted, so the count may stop short.
		for last, quiet := first, 0; last < entities && quiet < 10; quiet++ {
			time.Sleep(time.Second)
			if now := l.expired(); now > last {
				last, quiet = now, 0
			}
		}
	})
	took := time.Since(began)
	after := rateDuring(func() { time.Sleep(baseline) })

	t.Logf("%d entities were due; the last %d went in %.0f s, %.0f a second", entities, entities-first, took.Seconds(), float64(entities-first)/took.Seconds())
	t.Logf("other clients made %.0f calls a second before, %.0f meanwhile and %.0f after: they kept %.0f%% of their rate; peak %d MiB",
		before, during, after, 100*during/((before+after)/2), l.peak())
	asked := time.Now()
	check(t, strongQuery("X")(t.Context(), l.clients[0]))
	t.Logf("a query for the first of them then took %v", time.Since(asked).Round(time.Millisecond))
	counted, err := l.clients[0].RunAggregationQuery(t.Context(), datastore.NewQuery("X").NewAggregationQuery().WithCount("all"))
	check(t, err)
	if left := counted["all"].(*datastorepb.Value).GetIntegerValue(); left > 0 {
		t.Errorf("%d entities are left", left)
	}
}

// store writes a batch again and again under new keys, each the root of a group.
func (l *loaded) store(entities int, batch []session) {
	l.measure("storing", 8, entities/len(batch), len(batch), func(ctx context.Context, c *datastore.Client) error {
		for keys := l.newKeys(len(batch), nil); ; time.Sleep(100 * time.Millisecond) {
			if _, err := c.PutMulti(ctx, keys, batch); status.Code(err) != codes.ResourceExhausted {
				return err
			}
		}
	})
}

// saturate has some clients write and read entities of their own, without pause, and counts their calls.
func (l *loaded) saturate() (calls *atomic.Int64, stop func()) {
	calls = new(atomic.Int64)
	var over atomic.Bool
	var all sync.WaitGroup
	for i := range 32 {
		client, key := l.clients[i%len(l.clients)], datastore.IDKey("Bystander", int64(i+1), nil)
		all.Go(func() {
			for ; !over.Load(); calls.Add(2) {
				if err := errors.Join(l.rewriting(key)(l.t.Context(), client), client.Get(l.t.Context(), key, new(storedTask))); err != nil {
					l.t.Errorf("another client: %v", err)
					return
				}
			}
		})
	}
	return calls, func() {
		over.Store(true)
		all.Wait()
	}
}

// expired sums the nodes' counts of what TTL has deleted. A query would wade through the deleted rows, and slow the others.
func (l *loaded) expired() (total int) {
	for _, addr := range l.Addrs() {
		total += metricOf(l.t, addr, "kindred_ttl_deletions_total")
	}
	return total
}
