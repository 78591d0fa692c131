package jepsen

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/kindred-db/kindred/internal/testkit/checker"
	"github.com/kindred-db/kindred/internal/testkit/history"
)

func usualOptions(t *testing.T) Options {
	return Options{
		Settings: Settings{Nodes: 3, Mode: "classic"}, Target: "local",
		Workloads: []string{AllWorkloads}, Nemeses: []string{"mixed"}, Time: time.Second, Dir: t.TempDir(),
	}
}

func TestBadOptionsAreRefusedBeforeAnythingStarts(t *testing.T) {
	for want, spoil := range map[string]func(*Options){
		"no mode":                func(o *Options) { o.Mode = "modern" },
		"no concurrency":         func(o *Options) { o.Concurrency = "hopeful" },
		"pessimistic needs":      func(o *Options) { o.Concurrency = "pessimistic" },
		"no target":              func(o *Options) { o.Target = "cloud" },
		"no workload \"":         func(o *Options) { o.Workloads = []string{"bank", "casino"} },
		"needs --mode firestore": func(o *Options) { o.Workloads = []string{"predicate"} },
		"--time":                 func(o *Options) { o.Time = 0 },
		"--nodes":                func(o *Options) { o.Nodes = 0 },
		"has 3 nodes":            func(o *Options) { o.Target, o.Nodes = "compose", 5 },
		"cannot be injected":     func(o *Options) { o.Target, o.Nemeses = "compose", []string{"clock-skew"} },
	} {
		o := usualOptions(t)
		spoil(&o)
		if err := Run(t.Context(), o, io.Discard); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

func TestRecheckReportsAViolationAndKeepsTextAsText(t *testing.T) {
	const key = "Element/<script>"
	h := &history.History{
		Workload: history.Set, Nodes: 1, Faults: []history.Fault{{Name: "kill", Detail: "n1", Start: 1, End: time.Second}},
		Lags: []history.Lag{{At: time.Second, Behind: time.Millisecond}},
		Ops: []history.Op{
			{Kind: history.Write, Outcome: history.OK, Invoke: 1, Complete: 2, Writes: []history.Entity{{Key: key, Values: []int64{1}}}},
			{Kind: history.Read, Outcome: history.OK, Invoke: 3, Complete: 4, Reads: []history.Entity{{Key: key}}},
		},
	}
	dir := t.TempDir()
	path := filepath.Join(dir, "history.jsonl")
	if err := save(path, h.Save); err != nil {
		t.Fatal(err)
	}
	if err := Recheck(path, checker.Limits{}, io.Discard); err == nil || !strings.Contains(err.Error(), "did not pass") {
		t.Errorf("got %v, want a failure", err)
	}
	page, err := os.ReadFile(filepath.Join(dir, "history.recheck.html"))
	if err != nil {
		t.Fatal(err)
	}
	for text, want := range map[string]bool{"violated</span>": true, "stale read": true, "Element/&lt;script&gt;": true, "kill: n1": true, "<script": false, "http": false} {
		if strings.Contains(string(page), text) != want {
			t.Errorf("the page has %q: %t, want %t", text, !want, want)
		}
	}
}

func TestARealClusterPassesThroughPartitions(t *testing.T) {
	o := usualOptions(t)
	o.Workloads, o.Nemeses, o.Time, o.Limits.MinSuccesses = []string{"append"}, []string{"flap"}, 4*time.Second, 1
	var out strings.Builder
	if err := Run(t.Context(), o, &out); err != nil {
		t.Fatalf("%v\n%s", err, &out)
	}
	if err := Recheck(filepath.Join(o.Dir, "01-append", "history.jsonl"), o.Limits, &out); err != nil {
		t.Error(err)
	}
	if strings.Contains(out.String(), " 0 faults") {
		t.Errorf("no fault was injected:\n%s", &out)
	}
}
