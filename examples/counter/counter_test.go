package main

import (
	"context"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/kindred-db/kindred/internal/client/dial"
	"github.com/kindred-db/kindred/internal/opsapi"
	"github.com/kindred-db/kindred/kindredtest"
	"github.com/kindred-db/kindred/placement"
)

func TestShardsPassTheCeiling(t *testing.T) {
	// A group gets its burst, and then nothing for as long as the test runs.
	const burst, increments = 3, 12
	cluster := kindredtest.New(t)
	ceiling := opsapi.SettingsChange{CommitRate: new(0.001), CommitBurst: new(burst)}
	if _, err := dial.Call[placement.Settings](t.Context(), dial.Target{Addr: cluster.Addr(0)}, http.MethodPatch, opsapi.SettingsPath, ceiling); err != nil {
		t.Fatal(err)
	}

	sharded := counter{cluster.Client, "sharded", 1000}
	var acknowledged atomic.Int64
	var users sync.WaitGroup
	for range increments {
		users.Go(func() {
			if err := sharded.increment(t.Context()); err == nil {
				acknowledged.Add(1)
			}
		})
	}
	users.Wait()
	if total, err := sharded.total(t.Context()); err != nil || total != increments || acknowledged.Load() != increments {
		t.Errorf("%d increments were acknowledged, and the total is %d, %v", acknowledged.Load(), total, err)
	}

	single := trial(cluster.Client, 1)
	for range burst {
		read, err := single.Write(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		if seen, err := read(t.Context()); err != nil || !seen {
			t.Errorf("the total lacks an increment: %v", err)
		}
	}
	// One more would wait for its turn, and be refused.
	waiting, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	if _, err := single.Write(waiting); err == nil {
		t.Error("one shard took more than its burst")
	}
}
