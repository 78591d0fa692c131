package main

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"github.com/kindred-db/kindred/internal/testkit/history"
	"github.com/kindred-db/kindred/internal/testkit/workload"
)

// seedsInBatch is enough for TestSeeds to see a snapshot and a move, as it demands.
const seedsInBatch = 100

func (w *workspace) runSeeds(ctx context.Context, end time.Time, first uint64) (string, error) {
	tests, err := w.compileTests(ctx, "seeds", w.tree, "./internal/testkit/trial")
	if err != nil {
		return "none was run", err
	}
	batches, err := repeat(end, func(i int) error {
		return tests.run(ctx, "-test.v", "-test.run=TestSeeds$", fmt.Sprint("-seeds=", seedsInBatch), fmt.Sprint("-first=", first+uint64(i)*seedsInBatch))
	})
	return fmt.Sprintf("%d passed, from seed %d", batches*seedsInBatch, first), err
}

type cluster struct {
	mode, concurrency string
	nodes             int
}

func (c cluster) String() string { return fmt.Sprintf("%s-%s-%d", c.mode, c.concurrency, c.nodes) }

var clusters = []cluster{
	{"classic", "optimistic", 3}, {"firestore", "pessimistic", 5}, {"firestore", "optimistic", 3},
	{"classic", "optimistic", 5}, {"firestore", "pessimistic", 3}, {"firestore", "optimistic", 5},
}

// roundAt gives the clusters turns. Each starts at another workload, so that a few rounds try many.
func roundAt(i int) (cluster, history.Workload) {
	which, turn := i%len(clusters), i/len(clusters)
	workloads := workload.Names(clusters[which].mode == "firestore")
	return clusters[which], workloads[(turn+which*len(workloads)/len(clusters))%len(workloads)]
}

// changesFactor picks one round in each turn of the clusters. It falls to each of those that have five nodes in turn.
func changesFactor(i int) bool {
	const ofFive = 3
	return i%len(clusters) == 2*(i/len(clusters)%ofFive)+1
}

// roundLength leaves time for about one round of each workload on each cluster. A round
// much shorter than the least here would see too few operations to be conclusive.
func roundLength(total time.Duration) time.Duration {
	return min(max(total/80, 10*time.Second), 2*time.Minute)
}

func (w *workspace) attackClusters(ctx context.Context, end time.Time, length time.Duration) (string, error) {
	// Built first, so that the first round's time foretells the others'.
	if err := w.run(ctx, "real-faults", w.tree, "go", "build", "-tags", "faults", "./cmd/kindred", "./test/cmd/jepsen"); err != nil {
		return "no round was run", err
	}
	passes := map[cluster]int{}
	_, err := repeat(end, func(i int) error {
		c, name := roundAt(i)
		args := []string{
			"--mode", c.mode, "--concurrency", c.concurrency, "--nodes", fmt.Sprint(c.nodes), "--workload", string(name), "--time", length.String(),
			"--out", filepath.Join(w.logs, fmt.Sprintf("round-%03d-%s", i+1, c)),
		}
		if changesFactor(i) {
			args = append(args, "--factors", "1,3,5,3")
		}
		if err := w.run(ctx, "real-faults", w.tree, filepath.Join(w.tree, "scripts", "jepsen"), args...); err != nil {
			return fmt.Errorf("round %d, %s on %s: %w", i+1, name, c, err)
		}
		passes[c]++
		return nil
	})
	counts := make([]string, len(clusters))
	for i, c := range clusters {
		counts[i] = fmt.Sprintf("%d on %s", passes[c], c)
	}
	return fmt.Sprintf("rounds of %v passed: %s", length, strings.Join(counts, ", ")), err
}
