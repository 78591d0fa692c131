package monitor_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"
	"time"

	"cloud.google.com/go/datastore"

	"github.com/kindred-db/kindred/internal/client/dial"
	"github.com/kindred-db/kindred/internal/opsapi"
	"github.com/kindred-db/kindred/internal/testkit/procs"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// TestOperatorsCommands follows one cluster of real processes, from a benchmark to a damaged disk.
func TestOperatorsCommands(t *testing.T) {
	ctx, dir := t.Context(), t.TempDir()
	binary, err := procs.Build(ctx, dir)
	must(t, err)
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	cluster, err := procs.Start(ctx, procs.Config{Binary: binary, Dir: dir, Nodes: 3})
	must(t, err)
	defer cluster.Close()
	addr := cluster.Node(0).Addr
	run := func(wantExit int, want string, args ...string) []byte {
		t.Helper()
		cmd := exec.CommandContext(ctx, binary, append(args, "--addr", addr)...)
		out, _ := cmd.CombinedOutput()
		if cmd.ProcessState.ExitCode() != wantExit || !regexp.MustCompile(want).Match(out) {
			t.Fatalf("kindred %v: %v, want exit %d and %s:\n%s", args, cmd.ProcessState, wantExit, want, out)
		}
		return out
	}

	run(0, `(?s)caught up.*Healthy.*can still be lost: 1`, "status", "--wait", "60s")
	run(0, `No group has hit`, "top")
	run(0, `(?s)get-1 +1 +\d+.*insert-1 +1 +\d+`, "bench", "insert-1", "get-1", "--records", "150", "--duration", "100ms", "--also", cluster.Node(1).Addr)
	run(0, `Healthy`, "status", "--wait", "60s")
	client, err := dial.Client(ctx, addr, "bench")
	must(t, err)
	defer client.Close()
	for namespaces := 1; namespaces > 0; {
		keys, err := client.GetAll(ctx, datastore.NewQuery("__namespace__").KeysOnly(), nil)
		namespaces = len(keys)
		if err != nil {
			t.Fatalf("waiting for the benchmark's namespace to go: %v", err)
		}
	}

	type note struct{ Text string }
	for range 2 {
		_, err := client.Put(ctx, datastore.NameKey("Note", "a\x1b[2J", nil), &note{"kept"})
		must(t, err)
	}
	run(0, `(?s)Note, 'a\\x1b\[2J'.*of 10 commits.*3 +127\.0\.0\.1`, "group", "--project", "bench", "Note, 'a\x1b[2J', Line, 1")
	run(2, `expected`, "group", "--project", "bench", "Note")
	run(0, `Findings: 0`, "check")
	checkMetrics(t, addr)

	// A restart moves the log into a table, whose blocks have checksums.
	victim := cluster.Node(2)
	must(t, errors.Join(victim.Stop(ctx), victim.Start(), victim.WaitReady(ctx), victim.Stop(ctx)))
	run(1, `not healthy after 1ms: node `+victim.Addr+` is down`, "status", "--wait", "1ms")
	tables, _ := filepath.Glob(filepath.Join(victim.DataDir, "*.sst"))
	for _, table := range tables {
		data, err := os.ReadFile(table)
		must(t, err)
		for i := 0; i < len(data)/2; i += 512 {
			data[i] ^= 0x10
		}
		must(t, os.WriteFile(table, data, 0o600))
	}
	must(t, victim.Start())
	deadline := time.Now().Add(time.Minute)
	for ; victim.Crashed() == nil; time.Sleep(10 * time.Millisecond) {
		_ = exec.CommandContext(ctx, binary, "check", "--addr", addr).Run() // It reads every row.
		if time.Now().After(deadline) {
			t.Fatalf("the node runs on with %d damaged tables", len(tables))
		}
	}
	if log, _ := os.ReadFile(victim.LogPath); !bytes.Contains(log, []byte(victim.DataDir+" is damaged")) {
		t.Errorf("the log does not explain:\n%s", log)
	}
	var check opsapi.Check
	must(t, json.NewDecoder(bytes.NewReader(run(1, `could not compare everything`, "check", "--json"))).Decode(&check))
	if len(check.Findings) > 0 || check.Groups < 150 {
		t.Errorf("the other nodes after the damage: %+v", check)
	}
}

func checkMetrics(t *testing.T, addr string) {
	body, err := dial.Target{Addr: addr}.Stream(t.Context(), http.MethodGet, "/metrics", "", nil)
	must(t, err)
	defer body.Close()
	text, err := io.ReadAll(body)
	must(t, err)
	for _, want := range []string{`kindred_requests_total{code="OK",method="Datastore.Commit"} [1-9]`, `kindred_spare_nodes 1`, `kindred_storage_bytes [1-9]`} {
		if !regexp.MustCompile(want).Match(text) {
			t.Errorf("the metrics lack %s", want)
		}
	}
}
