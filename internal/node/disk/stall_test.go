package disk

import (
	"testing"
	"time"

	"github.com/kindred-db/kindred/raftgroup"
)

func TestOnlyWorkThatDoesNotEndIsAStall(t *testing.T) {
	var host raftgroup.Counters
	var m stallMeter
	expect := func(what string, looks int, between func(), want time.Duration) {
		t.Helper()
		var got time.Duration
		for range looks {
			got = m.look(&host)
			between()
		}
		if got != want {
			t.Errorf("%s: a stall of %v, want %v", what, got, want)
		}
	}
	expect("idle", 100, func() {}, 0)
	host.Syncing.Begin()
	expect("always syncing", 100, func() { host.Syncing.End(); host.Syncing.Begin() }, 0)
	expect("one sync", 11, func() {}, 10*Interval)
	host.Syncing.End()
	expect("its end", 1, func() {}, 0)
	host.Running.Begin()
	expect("one round", 41, func() {}, 10*Interval)
}
