package jepsen

import (
	"context"
	"testing"
	"time"

	"github.com/kindred-db/kindred/internal/testkit/procs"
)

func TestARealClusterIsTakenThroughEachFactor(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	binary, err := procs.Build(ctx, t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	cluster, err := procs.Start(ctx, procs.Config{Binary: binary, Dir: t.TempDir(), Nodes: 3})
	if err != nil {
		t.Fatal(err)
	}
	defer cluster.Close()
	if err := changeFactors(ctx, cluster.Addrs(), []int{1, 3}, 0); err != nil {
		t.Error(err)
	}
}
