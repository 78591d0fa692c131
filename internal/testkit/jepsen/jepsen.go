// Package jepsen runs workloads against a real cluster while a nemesis attacks it,
// and checks what clients saw.
package jepsen

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/kindred-db/kindred/internal/base/sched"
	"github.com/kindred-db/kindred/internal/testkit/checker"
	"github.com/kindred-db/kindred/internal/testkit/history"
	"github.com/kindred-db/kindred/internal/testkit/nemesis"
	"github.com/kindred-db/kindred/internal/testkit/workload"
	"github.com/kindred-db/kindred/internal/testkit/workload/db"
)

// AllWorkloads stands for every workload of the cluster's mode.
const AllWorkloads = "all"

// longestRound bounds the size of one history, and the work lost to one failure.
const longestRound = 2 * time.Minute

// provocations names the fault that each of some workloads is written to meet.
var provocations = map[history.Workload]string{history.Reversal: nemesis.Leapfrog, history.SilentLeader: nemesis.Mute}

// Settings describe the cluster to attack.
type Settings struct {
	Nodes int
	// Mode is classic or firestore.
	Mode string
	// Concurrency is pessimistic or optimistic, or empty for the mode's default.
	Concurrency string
	LinkDelay   time.Duration
	CommitRate  float64
	// Factors, if any, are the replication factor at the founding, and those to which each round then changes it.
	Factors []int
}

func (s Settings) concurrency() string {
	if s.Mode == "firestore" {
		return cmp.Or(s.Concurrency, "pessimistic")
	}
	return cmp.Or(s.Concurrency, "optimistic")
}

// Options describe a test.
type Options struct {
	Settings
	// Target is local or compose.
	Target    string
	Workloads []string
	Nemeses   []string
	// Time is how long clients work, over all the workloads.
	Time    time.Duration
	Clients int
	// Seed decides the faults, though not how they fall among the operations.
	Seed   uint64
	Limits checker.Limits
	// Dir receives a directory for each round.
	Dir string
}

// target makes clusters of one sort.
type target interface {
	powers() nemesis.Powers
	// build prepares the program once, with dir for any files.
	build(ctx context.Context, dir string) error
	// start returns a new, ready cluster that leaves its logs in dir.
	start(ctx context.Context, dir string) (*cluster, error)
}

type cluster struct {
	addrs []string
	nodes []nemesis.Node
	// stop ends the cluster, and keeps its data if asked and able.
	stop func(keepData bool) error
}

// Run makes rounds of one workload each, on fresh clusters, and says how each went
// on out. It fails unless all are valid.
func Run(ctx context.Context, o Options, out io.Writer) error {
	workloads, err := o.workloads()
	if err != nil {
		return err
	}
	target, err := o.target()
	if err != nil {
		return err
	}
	plan, err := nemesis.NewPlan(o.Nemeses, o.Nodes, target.powers(), o.Seed)
	if err != nil {
		return err
	}
	cycle := time.Duration(len(workloads)) * longestRound
	rounds := slices.Repeat(workloads, int((o.Time+cycle-1)/cycle))
	length := o.Time / time.Duration(len(rounds))
	fmt.Fprintf(out, "%s\n%d × %v, in %s\n", o.describe(), len(rounds), length.Round(time.Second/10), o.Dir)

	scratch, err := os.MkdirTemp("", "kindred-jepsen-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(scratch) }()
	if err := target.build(ctx, scratch); err != nil {
		return err
	}
	failures := 0
	for i, name := range rounds {
		dir := filepath.Join(o.Dir, fmt.Sprintf("%02d-%s", i+1, name))
		passed, err := o.round(ctx, target, plan, workload.Config{Workload: name, Duration: length}, dir, out)
		if err != nil {
			return fmt.Errorf("%s: %w", dir, err)
		}
		if !passed {
			failures++
		}
	}
	if failures > 0 {
		return fmt.Errorf("%d of %d rounds did not pass", failures, len(rounds))
	}
	fmt.Fprintln(out, "Every round passed.")
	return nil
}

func (o Options) describe() string {
	nodes := "nodes"
	if len(o.Factors) > 0 {
		nodes = fmt.Sprint("nodes at factors ", o.Factors)
	}
	return fmt.Sprintf("%d %s %s, %s mode, %s concurrency, link delay %v, group commit rate %g, nemesis %s, seed %d",
		o.Nodes, o.Target, nodes, o.Mode, o.concurrency(), o.LinkDelay, o.CommitRate, strings.Join(o.Nemeses, ","), o.Seed)
}

func (o Options) workloads() ([]history.Workload, error) {
	switch {
	case o.Mode != "classic" && o.Mode != "firestore":
		return nil, fmt.Errorf("there is no mode %q; choose classic or firestore", o.Mode)
	case o.concurrency() != "optimistic" && o.concurrency() != "pessimistic":
		return nil, fmt.Errorf("there is no concurrency %q; choose pessimistic or optimistic", o.Concurrency)
	case o.Mode == "classic" && o.Concurrency == "pessimistic":
		return nil, errors.New("--concurrency pessimistic needs --mode firestore")
	case o.Time <= 0:
		return nil, fmt.Errorf("--time must be positive, not %v", o.Time)
	case o.Nodes < 1:
		return nil, fmt.Errorf("--nodes must be at least 1, not %d", o.Nodes)
	case o.Clients < 0:
		return nil, fmt.Errorf("--clients cannot be %d", o.Clients)
	case slices.ContainsFunc(o.Factors, func(f int) bool { return f > o.Nodes || !slices.Contains([]int{1, 3, 5}, f) }):
		return nil, fmt.Errorf("--factors must each be 1, 3 or 5, and at most --nodes, not %v", o.Factors)
	case len(o.Factors) > 0 && o.Target != "local":
		return nil, errors.New("--factors needs --target local")
	case len(o.Workloads) == 0:
		return nil, errors.New("--workload names no workload")
	}
	offered := workload.Names(o.Mode == "firestore")
	var chosen []history.Workload
	for _, name := range o.Workloads {
		switch one := history.Workload(name); {
		case name == AllWorkloads:
			chosen = append(chosen, offered...)
		case slices.Contains(offered, one):
			chosen = append(chosen, one)
		case slices.Contains(workload.Names(true), one):
			return nil, fmt.Errorf("workload %s needs --mode firestore", name)
		default:
			return nil, fmt.Errorf("there is no workload %q; choose from %v", name, offered)
		}
	}
	return chosen, nil
}

func (o Options) target() (target, error) {
	switch o.Target {
	case "local":
		return &localTarget{settings: o.Settings}, nil
	case "compose":
		return newComposeTarget(o.Settings)
	}
	return nil, fmt.Errorf("there is no target %q; choose local or compose", o.Target)
}

func (o Options) round(ctx context.Context, t target, plan *nemesis.Plan, config workload.Config, dir string, out io.Writer) (passed bool, err error) {
	if err := os.MkdirAll(filepath.Dir(dir), 0o750); err != nil {
		return false, err
	}
	if err := os.Mkdir(dir, 0o750); err != nil {
		return false, fmt.Errorf("%w; choose another --out", err)
	}
	c, err := t.start(ctx, dir)
	if err != nil {
		return false, err
	}
	defer func() { err = errors.Join(err, c.stop(!passed && ctx.Err() == nil)) }()

	config.Nodes, config.Clients, config.LagEvery = o.Nodes, o.Clients, 100*time.Millisecond
	config.Firestore = o.Mode == "firestore"
	plan.Favour(provocations[config.Workload])
	if config.Workload == history.Rebirth {
		if err := setTTL(ctx, c.addrs[0]); err != nil {
			return false, err
		}
		config.TTL = true
		defer keepPurging(c.addrs)()
	}
	h, err := attack(ctx, c, plan, config, o.Factors)
	if h == nil {
		return false, err
	}
	h.Setting = o.describe()
	if ctx.Err() != nil {
		return false, errors.New("interrupted; the cluster was healed and removed")
	}
	if err := save(filepath.Join(dir, "history.jsonl"), h.Save); err != nil {
		return false, err
	}
	passed, judgeErr := judge(h, o.Limits, filepath.Join(dir, "report.html"), out)
	return passed && err == nil, errors.Join(err, judgeErr)
}

// attack runs one workload and the nemesis side by side.
func attack(ctx context.Context, c *cluster, plan *nemesis.Plan, config workload.Config, factors []int) (*history.History, error) {
	official, err := db.Dial(ctx, c.addrs)
	if err != nil {
		return nil, err
	}
	defer official.Close()

	driver := nemesis.NewDriver(c.nodes)
	attacking, relent := context.WithCancel(ctx)
	defer relent()
	var attacker, changer errgroup.Group
	changing, giveUp := context.WithTimeout(ctx, config.Duration+2*readyTimeout)
	defer giveUp()
	config.DB, config.Feeds = official, db.FeedsAt(c.addrs)
	config.Started = func(origin time.Duration) {
		attacker.Go(func() error { return driver.Run(attacking, sched.Real{}, plan, origin) })
		if len(factors) > 0 {
			changer.Go(func() error {
				return changeFactors(changing, c.addrs, factors[1:], config.Duration/time.Duration(3*len(factors)))
			})
		}
	}
	config.Heal = func() error {
		relent()
		if err := errors.Join(attacker.Wait(), driver.Heal(ctx), changer.Wait()); err != nil {
			return err
		}
		return awaitNoLocks(ctx, c.addrs[0])
	}
	h, err := workload.Run(ctx, sched.Real{}, config)
	if h != nil {
		// This finds any node that crashed in the final phase.
		err = errors.Join(err, driver.Heal(ctx))
		h.Faults, h.Crashes = driver.Faults, driver.Crashes
	}
	return h, err
}
