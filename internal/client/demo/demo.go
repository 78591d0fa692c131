// Package demo builds a guestbook two ways on a real cluster, through Google's
// own client, and reports what it measures.
package demo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"cloud.google.com/go/datastore"

	"github.com/kindred-db/kindred/internal/base/sched"
	"github.com/kindred-db/kindred/internal/client/dial"
	"github.com/kindred-db/kindred/internal/devcluster"
	"github.com/kindred-db/kindred/placement"
)

// Plan is the size of a demo.
type Plan struct {
	LinkDelay time.Duration
	Settings  placement.Settings
	Writers   int
	// ApartFor and TogetherFor are how long the writers go on starting greetings in each design.
	ApartFor, TogetherFor time.Duration
}

// Usual returns the plan of kindred demo.
func Usual() Plan {
	return Plan{LinkDelay: 25 * time.Millisecond, Settings: placement.DefaultSettings(), Writers: 8, ApartFor: 3 * time.Second, TogetherFor: 5 * time.Second}
}

// Report is what a demo measured.
type Report struct {
	Apart    Design `json:"Apart"`
	Together Design `json:"Together"`
	Outage   Outage `json:"Outage"`
}

// Outage is what happened with a node stopped.
type Outage struct {
	Written        int     `json:"Written"`
	ReadBack       int     `json:"ReadBack"`
	CatchUpSeconds float64 `json:"CatchUpSeconds"`
}

const project = "demo"

// Run tells the story on out as it goes.
func Run(ctx context.Context, out io.Writer, plan Plan) (r Report, err error) {
	config := devcluster.Config{LinkDelay: plan.LinkDelay}
	// A node never lags behind a group that it leads, so new groups must go to all of them.
	config.Server.Node.Settings, config.Server.Node.ScatterRoots = plan.Settings, true
	cluster, err := devcluster.Start(ctx, config)
	if err != nil {
		return r, err
	}
	defer func() { err = errors.Join(err, cluster.Close()) }()
	client, err := dial.Client(ctx, cluster.Addr(0), project)
	if err != nil {
		return r, err
	}
	defer client.Close()
	say := func(format string, args ...any) { fmt.Fprintf(out, format+"\n", args...) }

	say("Three nodes are running, %v apart. Through Google's Go client, %d writers sign a", plan.LinkDelay, plan.Writers)
	say("guestbook, and each looks for its greeting as soon as the write is acknowledged.")

	say("\n1. Each greeting is its own entity group, found by a global query.")
	if r.Apart, err = sign(ctx, client, nil, plan.Writers, plan.ApartFor, 0); err != nil {
		return r, err
	}
	say("   writes   %d, at %.0f a second", r.Apart.Written, r.Apart.PerSecond)
	say("   queries  %s", r.Apart.misses())

	say("\n2. All greetings are in one entity group, found by an ancestor query.")
	book := datastore.NameKey("Guestbook", "default", nil)
	if r.Together, err = sign(ctx, client, book, plan.Writers, plan.TogetherFor, plan.Settings.CommitBurst); err != nil {
		return r, err
	}
	say("   writes   %d, at %.1f a second after a burst of %d; %d more were refused for contention",
		r.Together.Written, r.Together.PerSecond, plan.Settings.CommitBurst, r.Together.Refused)
	say("   queries  %s", r.Together.misses())

	say("\n3. One node is stopped, and later started again.")
	if r.Outage, err = outage(ctx, cluster, client); err != nil {
		return r, err
	}
	say("   writes   %d while it was down, of which %d were read straight back", r.Outage.Written, r.Outage.ReadBack)
	say("   return   it had caught up by itself after %s", duration(r.Outage.CatchUpSeconds))

	say("\nEach entity group is its own Raft group. Many groups buy speed, and one buys consistency.")
	say("The limit on one group copies Google's, and is a setting: --group-commit-rate 0 lifts it.")
	say("For a cluster of your own, run: kindred dev")
	return r, nil
}

func duration(seconds float64) time.Duration {
	return time.Duration(seconds * float64(time.Second)).Round(time.Millisecond)
}

func outage(ctx context.Context, cluster *devcluster.Cluster, client *datastore.Client) (o Outage, err error) {
	const node, greetings, kind = 2, 100, "LateGreeting"
	if err := cluster.Stop(ctx, node); err != nil {
		return o, err
	}
	keys := make([]*datastore.Key, greetings)
	for i := range keys {
		keys[i] = datastore.NameKey(kind, fmt.Sprint(i), nil)
	}
	if _, err := client.PutMulti(ctx, keys, make([]greeting, greetings)); err != nil {
		return o, fmt.Errorf("write with a node down: %w", err)
	}
	read := make([]*greeting, greetings)
	if err := client.GetMulti(ctx, keys, read); err != nil {
		return o, fmt.Errorf("read with a node down: %w", err)
	}
	o.Written, o.ReadBack = len(keys), len(read)

	began := time.Now()
	if err := cluster.Restart(ctx, node); err != nil {
		return o, err
	}
	returned, err := dial.Client(ctx, cluster.Addr(node), project)
	if err != nil {
		return o, err
	}
	defer returned.Close()
	_, err = await(ctx, returned, datastore.NewQuery(kind), greetings)
	o.CatchUpSeconds = time.Since(began).Seconds()
	return o, err
}

// await repeats a query until it finds so many entities, and reports whether it ever found fewer.
func await(ctx context.Context, client *datastore.Client, q *datastore.Query, want int) (missed bool, err error) {
	const pause, patience = 2 * time.Millisecond, 20 * time.Second
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for ; ; missed = true {
		keys, err := client.GetAll(ctx, q.KeysOnly(), nil)
		if err != nil || len(keys) >= want {
			return missed, err
		}
		if err := sched.Sleep(ctx, sched.Real{}, pause); err != nil {
			return missed, fmt.Errorf("a query found %d of %d greetings: %w", len(keys), want, err)
		}
	}
}
