package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"github.com/kindred-db/kindred/internal/client/bench"
	"github.com/kindred-db/kindred/internal/client/dial"
	"github.com/kindred-db/kindred/internal/testkit/procs"
)

// takeKindredSample is takeSample in the mode that the workload needs, with elections counted.
func takeKindredSample(ctx context.Context, cluster *procs.Cluster, b *bench.Bench, w bench.Workload, duration time.Duration) (sample, error) {
	if w.Needs != bench.AsStarted {
		if err := enterFirestoreMode(ctx, cluster, w.Needs); err != nil {
			return sample{}, fmt.Errorf("enter Firestore mode: %w", err)
		}
	}
	before, err := elections(ctx, cluster)
	if err != nil {
		return sample{}, err
	}
	s, err := takeSample(ctx, cluster, b, w, duration)
	if err != nil {
		return s, err
	}
	after, err := elections(ctx, cluster)
	s.elections = after - before
	return s, err
}

// enterFirestoreMode returns once every node keeps the new rules.
func enterFirestoreMode(ctx context.Context, cluster *procs.Cluster, rules bench.Rules) error {
	const path = "/kindred/v1/settings"
	type settings struct {
		Mode        string
		Concurrency string `json:",omitempty"`
	}
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	first := dial.Target{Addr: cluster.Node(0).Addr}
	was, err := dial.Call[settings](ctx, first, http.MethodGet, path, struct{}{})
	want := settings{"firestore", "optimistic"}
	switch {
	case err != nil:
		return err
	case was.Concurrency == "" && rules == bench.Pessimistic:
		return errors.ErrUnsupported
	case was.Concurrency == "": // A build from before that setting is always optimistic.
		want.Concurrency = ""
	case rules == bench.Pessimistic:
		want.Concurrency = "pessimistic"
	}
	if _, err := dial.Call[settings](ctx, first, http.MethodPatch, path, want); err != nil {
		return err
	}
	return untilReady(ctx, cluster, func(ctx context.Context) error {
		for _, addr := range cluster.Addrs() {
			got, err := dial.Call[settings](ctx, dial.Target{Addr: addr}, http.MethodGet, path, struct{}{})
			if got != want {
				return errors.Join(fmt.Errorf("%s has the settings %+v", addr, got), err)
			}
		}
		return nil
	})
}

// elections is the number of times that the nodes have stood for election.
func elections(ctx context.Context, cluster *procs.Cluster) (total int, _ error) {
	const metric = "kindred_elections_total"
	for _, addr := range cluster.Addrs() {
		body, err := dial.Target{Addr: addr}.Stream(ctx, http.MethodGet, "/metrics", "text/plain", nil)
		if err != nil {
			return 0, err
		}
		parser := expfmt.NewTextParser(model.UTF8Validation)
		families, err := parser.TextToMetricFamilies(body)
		if err := errors.Join(err, body.Close()); err != nil {
			return 0, fmt.Errorf("read the metrics of %s: %w", addr, err)
		}
		series := families[metric].GetMetric()
		if len(series) != 1 {
			return 0, fmt.Errorf("%s reports %d series of %s", addr, len(series), metric)
		}
		total += int(series[0].GetCounter().GetValue())
	}
	return total, nil
}
