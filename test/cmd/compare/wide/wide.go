// Package wide times Kindred's features through each transport, on awkward inputs
// and three real processes, to show whichever is out of proportion.
package wide

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"
	"golang.org/x/sync/errgroup"

	"github.com/kindred-db/kindred/internal/client/dial"
	"github.com/kindred-db/kindred/internal/testkit/procs"
)

const nodeCount = 3

// MinSize is the smallest Size that gives every feature enough entities.
const MinSize = 10_000

// Config describes a run.
type Config struct {
	// Binary is the kindred program, and Dir an empty folder for its data.
	Binary, Dir string
	// Size is the number of entities in the big group. Other data is in proportion.
	Size int
	// Duration is how long each call is repeated on each transport. It is made at least once.
	Duration time.Duration
	// Only chooses features by name.
	Only *regexp.Regexp
	// ServerCPU is the processor time that the nodes have used.
	ServerCPU func(*procs.Cluster) (time.Duration, error)
}

// Run writes a Markdown table, a row at a time.
func Run(ctx context.Context, c Config, out io.Writer) error {
	if c.Size < MinSize {
		return fmt.Errorf("the size is %d; give %d or more", c.Size, MinSize)
	}
	unwanted := func(f feature) bool { return !c.Only.MatchString(f.name) }
	cold, cacheMiB := coldFeatures(c.Size)
	warm, cold := slices.DeleteFunc(features(c.Size), unwanted), slices.DeleteFunc(cold, unwanted)
	if len(warm)+len(cold) == 0 {
		return fmt.Errorf("no feature's name matches %q", c.Only)
	}
	if err := writeHeading(out); err != nil {
		return err
	}
	if err := c.run(ctx, out, warm); err != nil {
		return err
	}
	return c.run(ctx, out, cold, "--cache-size", strconv.Itoa(cacheMiB))
}

// session is a cluster, and clients of its first node.
type session struct {
	Config
	cluster    *procs.Cluster
	transports [len(transportNames)]client
}

func (c Config) run(ctx context.Context, out io.Writer, list []feature, flags ...string) error {
	if len(list) == 0 {
		return nil
	}
	dir := filepath.Join(c.Dir, "cluster")
	defer os.RemoveAll(dir)
	cluster, err := procs.Start(ctx, procs.Config{Binary: c.Binary, Dir: dir, Nodes: nodeCount, Flags: append(flags, "--group-commit-rate", "0")})
	if err != nil {
		return err
	}
	defer cluster.Close()
	addr := cluster.Node(0).Addr
	log.Printf("profiles: http://%s/debug/pprof/", addr)
	conn, err := dial.Conn(addr)
	if err != nil {
		return err
	}
	defer conn.Close()
	web := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 64}}
	defer web.CloseIdleConnections()
	s := &session{c, cluster, [...]client{
		{pb.NewDatastoreClient(conn)}, {pb.NewDatastoreClient(protobufConn(web, addr))}, {pb.NewDatastoreClient(jsonConn(web, addr))},
	}}
	var loaded []*dataset
	for _, f := range list {
		rows := []feature{f}
		if f.needs != nil && !slices.Contains(loaded, f.needs) {
			loaded, rows = append(loaded, f.needs), []feature{loading(f.needs), f}
		}
		for _, f := range rows {
			timings, err := s.measure(ctx, f)
			if err != nil {
				return fmt.Errorf("%s: %w", f.name, err)
			}
			if err := writeRow(out, f, timings); err != nil {
				return err
			}
		}
	}
	return nil
}

func loading(d *dataset) feature {
	return feature{name: "load " + d.name, items: d.count, event: func(ctx context.Context, s *session, start func() error) error {
		if err := start(); err != nil {
			return err
		}
		if err := s.load(ctx, d); err != nil {
			return err
		}
		return s.settle(ctx, d)
	}}
}

func (s *session) load(ctx context.Context, d *dataset) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(4)
	for first := 0; first < d.count && ctx.Err() == nil; first += d.batch {
		group.Go(func() error { return s.transports[0].put(ctx, d.shape.numbers(first, min(d.batch, d.count-first))) })
	}
	return group.Wait()
}

// settle waits until the first node's eventual reads see the whole dataset.
func (s *session) settle(ctx context.Context, d *dataset) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	path := d.shape(0).GetKey().GetPath()
	for {
		err := s.transports[0].aggregate(ctx, "SELECT COUNT(*) AS x FROM "+path[len(path)-1].GetKind(), d.count)
		if !errors.Is(err, errWrongAnswer) {
			return err
		}
		time.Sleep(20 * time.Millisecond)
	}
}

// timing is what one call costs on average. Its processor time is that of all the nodes.
type timing struct{ latency, cpu time.Duration }

// measure gives a timing for each transport, or a single one for an event.
func (s *session) measure(ctx context.Context, f feature) (timings []timing, _ error) {
	var began time.Time
	var cpuBefore time.Duration
	start := func() (err error) {
		cpuBefore, err = s.ServerCPU(s.cluster)
		began = time.Now()
		return err
	}
	stop := func(calls, callers int) error {
		elapsed := time.Since(began)
		cpu, err := s.ServerCPU(s.cluster)
		timings = append(timings, timing{elapsed * time.Duration(callers) / time.Duration(calls), (cpu - cpuBefore) / time.Duration(calls)})
		return err
	}
	if f.event != nil {
		if err := f.event(ctx, s, start); err != nil {
			return nil, err
		}
		err := stop(1, 1)
		return timings, err
	}
	callers := max(f.callers, 1)
	for i, c := range s.transports {
		if err := start(); err != nil {
			return nil, err
		}
		var calls atomic.Int64
		var group errgroup.Group
		for range callers {
			group.Go(func() (err error) {
				for more := true; more; more = err == nil && time.Since(began) < s.Duration {
					err = f.call(ctx, c)
					calls.Add(1)
				}
				return err
			})
		}
		if err := errors.Join(group.Wait(), stop(int(calls.Load()), callers)); err != nil {
			return nil, fmt.Errorf("%s: %w", transportNames[i], err)
		}
	}
	return timings, nil
}
