package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"cloud.google.com/go/datastore"

	"github.com/kindred-db/kindred/internal/client/dial"
	"github.com/kindred-db/kindred/internal/testkit/clustertest"
	"github.com/kindred-db/kindred/internal/testkit/procs"
)

// asProgram makes the test binary run the example, so that it can be killed.
const asProgram = "TALLY_AS_PROGRAM"

func TestMain(m *testing.M) {
	if os.Getenv(asProgram) != "" {
		main()
	}
	os.Exit(m.Run())
}

func TestCountStaysExactThroughKills(t *testing.T) {
	ctx, dir, check := t.Context(), t.TempDir(), func(err error) { t.Helper(); clustertest.Check(t, err) }
	binary, err := procs.Build(ctx, dir)
	check(err)
	cluster, err := procs.Start(ctx, procs.Config{Binary: binary, Dir: dir, Nodes: 3, Flags: []string{"--group-commit-rate", "0"}})
	check(err)
	defer cluster.Close()

	state := filepath.Join(dir, "tally.json")
	start := func(firstNode int) (kill func()) {
		ctx, cancel := context.WithCancel(ctx)
		nodes := slices.Concat(cluster.Addrs()[firstNode:], cluster.Addrs()[:firstNode])
		cmd := exec.CommandContext(ctx, os.Args[0], "-nodes", strings.Join(nodes, ","), "-state", state)
		var complaints strings.Builder
		cmd.Env, cmd.Stderr = append(os.Environ(), asProgram+"=1"), &complaints
		check(cmd.Start())
		return func() {
			cancel()
			_ = cmd.Wait()
			// Counting afresh would be exact too, and would show nothing of the feed.
			if strings.Contains(complaints.String(), errLost.Error()) {
				t.Errorf("the program did not go on from its position:\n%s", &complaints)
			}
		}
	}
	await := func(enough func(count int) bool) {
		t.Helper()
		clustertest.Eventually(t, func() error {
			saved, err := load(state)
			if err == nil && !enough(saved.Counts["Note"]) {
				return fmt.Errorf("the counts are %v", saved.Counts)
			}
			return err
		})
	}

	// Each round makes thirty notes and deletes ten, a commit at a time.
	notes := 0
	write := func(via int) {
		client, err := dial.Client(ctx, cluster.Node(via).Addr, "demo")
		check(err)
		defer client.Close()
		for i := range 30 {
			key := datastore.NameKey("Note", fmt.Sprint(notes, "-", i), nil)
			_, err := client.Put(ctx, key, &struct{}{})
			check(err)
			if i%3 == 0 {
				check(client.Delete(ctx, key))
			}
		}
		notes += 20
	}
	write(0)
	for victim, node := range cluster.Nodes() {
		before, kill := notes, start(victim)
		await(func(count int) bool { return count == before })
		node.Kill()
		write((victim + 1) % 3)
		await(func(count int) bool { return count > before })
		kill()
		write((victim + 2) % 3)
		check(node.Start())
		check(node.WaitHealthy(ctx))
	}
	defer start(0)()
	// Once it has seen the last commit, it has seen them all.
	client, err := dial.Client(ctx, cluster.Node(0).Addr, "demo")
	check(err)
	defer client.Close()
	_, err = client.Put(ctx, datastore.NameKey("End", "end", nil), &struct{}{})
	check(err)
	var saved *tally
	clustertest.Eventually(t, func() (err error) {
		if saved, err = load(state); err == nil && saved.Counts["End"] == 0 {
			return fmt.Errorf("the counts are %v", saved.Counts)
		}
		return err
	})
	if saved.Counts["Note"] != notes {
		t.Errorf("the counts are %v, but there are %d notes", saved.Counts, notes)
	}
}
