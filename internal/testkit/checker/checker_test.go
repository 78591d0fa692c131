package checker

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kindred-db/kindred/internal/testkit/history"
)

func TestRules(t *testing.T) {
	type example struct {
		name, script, state string
		// want names every anomaly, in alphabetical order, and shown counts the first one's operations.
		want  string
		shown int
	}
	for workload, examples := range map[history.Workload][]example{
		history.Register: {
			{"overlapping reads see either value", "1 9 write ok >x=1; 2 3 read ok <x; 4 5 read ok <x=1", "x=1", "", 0},
			{"an unknown write lands late", "1 2 write unknown >x=1; 3 4 write ok >x=2; 5 6 read ok <x=2", "x=1", "", 0},
			{"an unknown swap never lands", "1 2 txn unknown <x >x=1; 3 4 write ok >x=2", "x=2", "", 0},
			{"a resent put applies twice", "1 2 write unknown >x=1; 3 4 write ok >x=1; 5 6 write ok >x=2", "x=1", "", 0},
			{"a put sent once applies twice", "1 2 write unknown >x=1; 3 4 read ok <x=1; 5 6 write ok >x=2", "x=1", "not linearizable", 4},
			{"stale read", "1 2 write ok >x=1; 3 4 read ok <x=1; 5 6 write ok >x=2; 7 8 read ok <x=1; 9 10 write ok >x=3", "x=3", "not linearizable", 3},
			{"a read goes back", "1 9 write ok >x=1; 2 3 read ok <x=1; 4 5 read ok <x", "x=1", "not linearizable", 3},
			{"two swaps of one value", "1 4 txn ok <x >x=1; 2 5 txn ok <x >x=2", "x=2", "not linearizable", 2},
			{"a failed transaction's stale snapshot", "1 2 write ok >x=1; 3 4 txn failed <x >x=2", "x=1", "not linearizable", 2},
			{"a refused write applies", "1 2 write failed >x=1", "x=1", "not linearizable, uncommitted read", 2},
		},
		history.Rebirth: {
			{"an expiry", "1 2 write ok >x@expired=1; 3 4 read ok <x@expired=1; 5 6 read ok <x", "x", "", 0},
			{"an unknown write expires unseen", "1 2 write ok >x@renewed=1; 3 4 write unknown >x@expired=2", "x", "", 0},
			{"an unknown swap loses", "1 2 write ok >x@expired=1; 3 6 txn unknown <x@expired=1 >x@expired=2; 4 5 txn ok <x@expired=1 >x@expired=3", "x", "", 0},
			{"a renewed entity is deleted", "1 2 write ok >x@expired=1; 3 4 write ok >x@renewed=2", "x", "not linearizable", 3},
			{"an expired entity comes back", "1 2 write ok >x@expired=1; 3 4 read ok <x; 5 6 read ok <x@expired=1", "x", "not linearizable", 3},
			{"nothing expires", "1 2 write ok >x@expired=1", "x@expired=1", "no expiry", 1},
		},
		history.Bank: {
			{"an unknown transfer applies", "1 2 txn unknown <1.a <1.b >1.a=-5,1 >1.b=5,1; 3 4 snapshot ok <1.a <1.b", "1.a=-5,1 1.b=5,1", "", 0},
			{"an audit sees half", "1 9 txn ok >1.a=-5,1 >1.b=5,1; 3 4 snapshot ok <1.a=-5,1 <1.b", "1.a=-5,1 1.b=5,1", "wrong total", 1},
			{"half applies", "1 2 txn unknown >1.a=-5,1 >1.b=5,1", "1.a=-5,1 1.b", "wrong total", 1},
			{"a whole transfer is lost", "1 2 txn ok >1.a=-5,1 >1.b=5,1", "1.a 1.b", "wrong count", 2},
			{"an audit is stale", "1 2 txn ok >1.a=-5,1 >1.b=5,1; 3 4 snapshot ok <1.a <1.b", "1.a=-5,1 1.b=5,1", "wrong count", 2},
			{"an aborted transfer applies", "1 2 txn failed >1.a=-5,1 >1.b=5,1", "1.a=-5,1 1.b=5,1", "wrong count", 2},
		},
		history.ListAppend: {
			{"serial", "1 2 txn ok <x <y >x=1; 3 4 txn ok <x=1 <y >x=2 >y=2; 5 6 read ok <y=2", "x=1,2 y=2", "", 0},
			{"an unknown append lands late", "1 2 txn unknown <x >x=1; 3 4 read ok <x", "x=1", "", 0},
			{"the loser of a race aborts", "1 4 txn ok <x <y >x=1; 2 5 txn failed <x <y >y=2", "x=1 y", "", 0},
			{"write skew", "1 4 txn ok <x <y >x=1; 2 5 txn ok <x <y >y=2; 6 7 read ok <x=1", "x=1 y=2", "dependency cycle", 2},
			{"fractured read", "1 9 txn ok <x <y >x=1 >y=1; 2 3 snapshot ok <x=1 <y", "x=1 y=1", "dependency cycle", 2},
			{"long fork", "1 20 txn ok <x >x=1; 2 21 txn ok <y >y=2; 3 22 snapshot ok <x=1 <y; 4 23 snapshot ok <x <y=2", "x=1 y=2", "dependency cycle", 4},
			{"serializable, but not in real time", "1 2 txn ok <x >x=1; 3 4 read ok <y; 5 6 read ok <y; 7 8 read ok <x", "x=1", "dependency cycle", 2},
			{"a later write shows before an earlier", "2 3 txn ok <x >x=1; 4 5 txn ok <y >y=2; 1 9 snapshot ok <x <y=2", "x=1 y=2", "dependency cycle", 3},
			{"lost update", "1 4 txn ok <x >x=1; 2 5 txn ok <x >x=2", "x=2", "lost write", 2},
			{"half of an unknown transaction", "1 2 txn unknown <x <y >x=1 >y=1", "x=1 y", "lost write", 2},
			{"aborted read", "1 2 txn failed <x >x=1", "x=1", "uncommitted read", 2},
			{"divergence", "1 8 txn unknown <x >x=1; 2 9 txn unknown <x >x=2; 3 4 read ok <x=1", "x=2", "diverged list", 2},
			{"invention", "1 2 read ok <x", "x=7", "unwritten value", 1},
			{"repetition", "1 2 txn ok <x >x=1", "x=1,1", "applied twice", 2},
		},
		history.StrongGlobal: {
			{"a query overlaps a commit", "1 9 txn ok <x <y >x=1 >y=1; 2 3 query ok <x <y", "x=1 y=1", "", 0},
			{"a query misses a commit", "1 2 txn ok <x >x=1; 3 4 query ok <x <y", "x=1", "dependency cycle", 2},
		},
		history.Set: {
			{"an unknown batch applies in part", "1 2 write ok >a=1; 3 4 write unknown >b=2 >c=3; 5 6 read ok <b", "a=1 b=2 c", "", 0},
			{"lost", "1 2 write ok >a=1", "a", "lost write", 2},
			{"seen, then lost", "1 2 write unknown >a=1; 3 4 read ok <a=1", "a", "lost write", 2},
			{"stale", "1 2 write ok >a=1; 3 4 read ok <a", "a=1", "stale read", 2},
			{"refused, yet there", "1 2 write failed >a=1", "a=1", "uncommitted read", 2},
		},
		history.UniqueIDs: {
			{"distinct", "1 2 allocate ok >T/#1 >T/#2; 3 4 write ok >T/#3=1; 5 6 write unknown >T/=2", "T/#3=1 T/#9=2", "", 0},
			{"allocated twice", "1 2 allocate ok >T/#1; 3 4 write ok >T/#1=1", "T/#1=1", "repeated ID", 2},
			{"inserted twice", "1 2 write unknown >T/=1", "T/#1=1 T/#2=1", "applied twice", 2},
			{"under another ID", "1 2 write ok >T/#1=1", "T/#1 T/#2=1", "lost write", 2},
			{"invented", "1 2 allocate ok >T/#1", "T/#2=1", "unwritten value", 1},
		},
		history.Resend: {
			{"replayed", "1 2 txn ok >R/#1=7 >c=1 commit:unknown commit:ok:v1 commit:ok:v1 rollback:unknown", "R/#1=7 c=1", "", 0},
			{"rolled back", "1 2 txn failed >R/=7 >c=1 commit:unknown rollback:failed", "c", "", 0},
			{"incremented twice", "1 2 txn ok >R/#1=7 >c=1", "R/#1=7 c=2", "wrong count", 2},
			{"incremented with no receipt", "1 2 txn unknown >R/=7 >c=1", "c=1", "wrong count", 1},
			{"another reply", "1 2 txn ok >R/#1=7 commit:ok:v1 commit:ok:v2", "R/#1=7", "two outcomes", 1},
			{"committed, then aborted", "1 2 txn ok >R/#1=7 commit:ok commit:failed", "R/#1=7", "two outcomes", 1},
			{"rolled back, yet applied", "1 2 txn failed >R/=7 commit:unknown rollback:failed", "R/#1=7", "failed write applied", 2},
		},
		history.Global: {
			{"stale, and part of a transaction", "1 2 write ok >x@t=1,1; 3 4 txn ok >x@t=2,2 >y@t=3,3; 5 6 query ok <x@t=1,1 <y@t=3,3; 7 8 write ok >y", "x@t=2,2 y", "", 0},
			{"a stale result under its old tag", "1 2 write ok >x@t=1,1; 3 4 write ok >x@u=2,2; 5 6 query ok ?t <x@t=1,1", "x@u=2,2", "", 0},
			{"a new version under its old tag", "1 2 write ok >x@t=1,1; 3 4 write ok >x@u=2,2; 5 6 query ok ?t <x@u=2,2", "x@u=2,2", "wrong result", 1},
			{"one entity twice", "1 2 write ok >x@t=1,1; 3 4 query ok ?t <x@t=1,1 <x@t=1,1", "x@t=1,1", "wrong result", 1},
			{"torn values", "1 2 write ok >x@t=1,1; 3 4 write ok >x@t=2,2; 5 6 query ok <x@t=2,1", "x@t=2,2", "torn entity", 2},
			{"torn tag", "1 2 write ok >x@t=1,1; 5 6 query ok <x@u=1,1", "x@t=1,1", "torn entity", 2},
			{"uncommitted", "1 4 txn failed >x=1,1; 2 3 query ok <x=1,1", "x", "uncommitted read", 2},
			{"from the future", "3 4 write ok >x=1,1; 1 2 query ok <x=1,1", "x=1,1", "uncommitted read", 2},
			{"invented", "1 2 query ok <x=1,1", "x", "unwritten value", 1},
			{"a delete is lost", "1 2 write ok >x=1,1; 3 4 write ok >x", "x=1,1", "lost write", 2},
		},
		history.Predicate: {
			{"one wins", "1 4 txn ok ?n >a@n=1; 2 5 txn unknown ?n >b@n=2; 6 7 txn ok ?n <a@n=1", "a@n=1 b", "", 0},
			{"both win", "1 4 txn ok ?n >a@n=1; 2 5 txn unknown ?n >b@n=2", "a@n=1 b@n=2", "phantom", 2},
			{"a query misses the claim", "1 2 txn ok ?n >a@n=1; 3 4 txn failed ?n >b@n=2", "a@n=1 b", "stale read", 2},
		},
	} {
		for _, e := range examples {
			t.Run(fmt.Sprintf("%s/%s", workload, e.name), func(t *testing.T) {
				v := Check(parse(workload, e.script, e.state), Limits{})
				if got := anomalyNames(v); got != e.want || (v.Status == Violated) != (e.want != "") {
					t.Fatalf("got %q, want %q\n%s", got, e.want, v)
				}
				if e.want != "" && len(v.Anomalies[0].Ops) != e.shown {
					t.Errorf("want %d operations shown\n%s", e.shown, v)
				}
			})
		}
	}
}

func anomalyNames(v Verdict) string { return strings.Join(slices.Sorted(maps.Keys(v.Counts)), ", ") }

func TestWhatPasses(t *testing.T) {
	const progress, scan, read = 3, 4, 5
	for name, c := range map[string]struct {
		spoil  func(*history.History, *Limits)
		status Status
		says   string
	}{
		"untouched":         {func(*history.History, *Limits) {}, Valid, "valid"},
		"too few successes": {func(_ *history.History, l *Limits) { l.MinSuccesses = 2 }, Inconclusive, "only 1 read"},
		"no time to check":  {func(_ *history.History, l *Limits) { l.Timeout = -1 }, Inconclusive, "ran out of time"},
		"no final phase":    {func(h *history.History, _ *Limits) { h.Ops = h.Ops[:progress] }, Inconclusive, "final state"},
		"a node not read":   {func(h *history.History, _ *Limits) { h.Nodes = 2 }, Inconclusive, "final state"},
		"unknown workload":  {func(h *history.History, _ *Limits) { h.Workload = "x" }, Inconclusive, "no checker"},
		"a crash":           {func(h *history.History, _ *Limits) { h.Crashes = []string{"n1 panicked"} }, Violated, "n1 panicked"},
		"no commit":         {func(h *history.History, _ *Limits) { h.Ops[progress].Outcome = history.Failed }, Violated, "no recovery"},
		"no strong read":    {func(h *history.History, _ *Limits) { h.Ops[read].Outcome = history.Failed }, Violated, "no recovery"},
		"an empty replica":  {func(h *history.History, _ *Limits) { h.Ops[scan].Reads = nil }, Violated, "no convergence"},
		"an old replica":    {func(h *history.History, _ *Limits) { h.Ops[scan].Reads[0] = entity("x=1") }, Violated, "no convergence"},
		"a repeated row":    {func(h *history.History, _ *Limits) { h.Ops[scan].Reads = slices.Repeat(h.Ops[scan].Reads, 2) }, Violated, "no convergence"},
	} {
		h, limits := parse(history.Register, "1 2 write ok >x=1; 3 4 read ok <x=1; 5 6 txn ok <x=1 >x=2", "x=2"), Limits{MinSuccesses: 1}
		c.spoil(h, &limits)
		if v := Check(h, limits); v.Status != c.status || !strings.Contains(v.String(), c.says) {
			t.Errorf("%s: got %s\nwant %s, saying %q", name, v, c.status, c.says)
		}
	}
}

// appendHistory has n overlapping transactions on short-lived lists.
func appendHistory(n int) *history.History {
	h := &history.History{Workload: history.ListAppend, Nodes: 1}
	lists := make([]history.Entity, n/20+3)
	for i := range lists {
		lists[i].Key = fmt.Sprint(i)
	}
	for i := range n {
		list, other := &lists[i/20+i%2], lists[i/20+2]
		h.Ops = append(h.Ops, history.Op{
			Kind: history.Txn, Outcome: history.OK, Invoke: time.Duration(10 * i), Complete: time.Duration(10*i + 55),
			Reads: []history.Entity{*list, other}, Writes: []history.Entity{{Key: list.Key, Values: []int64{int64(i + 1)}}},
		})
		list.Values = append(slices.Clip(list.Values), int64(i+1))
	}
	finish(h, lists)
	return h
}

func TestShortestCycleIsFoundInALongHistory(t *testing.T) {
	h := appendHistory(2000)
	if v := Check(h, Limits{}); len(v.Anomalies) > 0 {
		t.Fatal(v)
	}
	h.Ops = append(h.Ops, history.Op{Kind: history.Read, Outcome: history.OK, Invoke: time.Minute, Complete: time.Minute + 1, Reads: []history.Entity{{Key: "3"}}})
	if v := Check(h, Limits{}); len(v.Anomalies) != 1 || len(v.Anomalies[0].Ops) != 2 {
		t.Errorf("want one cycle of two operations, got %s", v)
	}
}

func BenchmarkHalfAMillionAppends(b *testing.B) {
	h := appendHistory(500_000)
	for b.Loop() {
		if v := Check(h, Limits{}); len(v.Anomalies) > 0 {
			b.Fatal(v)
		}
	}
}
