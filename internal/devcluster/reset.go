package devcluster

import (
	"context"
	"sync"
	"time"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/model/entity"
	"github.com/kindred-db/kindred/internal/server/transport"
	"github.com/kindred-db/kindred/placement"
)

var errAbsent = dberr.New(dberr.Precondition, "one project cannot be reset while a node is stopped or cut off; restart or heal it, or reset everything")

// Reset erases a project or, for "", every project, and returns once no replica has any of it.
// It ends that project's transactions and hazards. Indexes and settings stay, and no ID
// is allocated twice. A reset of everything also restarts stopped nodes and heals a partition.
func (c *Cluster) Reset(ctx context.Context, project string) error {
	if err := checkProject(project); err != nil {
		return err
	}
	// Clients would be let in on a half-done reset if its caller could call it off.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Minute)
	defer cancel()
	return c.change(ctx, nil, func() error {
		if len(c.majority()) < len(c.members) {
			if project != "" {
				return errAbsent
			}
			if err := c.reunite(); err != nil {
				return err
			}
		}
		if err := c.converge(ctx); err != nil {
			return err
		}
		defer c.calls.bar(project)()
		for i := range c.members {
			c.Server(i).Abandon(project)
		}
		if _, err := c.Node(0).Cluster.Update(ctx, func(catalog *placement.Catalog) error {
			if last := catalog.Reset; last != nil && last.Version > c.Node(0).Cluster.Catalog().Version {
				return dberr.New(dberr.Unavailable, "an earlier reset has yet to finish")
			}
			if len(catalog.Moves) > 0 {
				return dberr.New(dberr.Unavailable, "data is moving between nodes; reset once that is done")
			}
			catalog.Erase(project, c.Node(0).Clock.Now())
			return nil
		}); err != nil {
			return err
		}
		defer c.hazards.clear(project)
		return c.converge(ctx)
	})
}

func checkProject(project string) (err error) {
	if project != "" {
		_, err = entity.NewPartition(project, "", nil)
	}
	return err
}

func (c *Cluster) reunite() error {
	c.divide(nil)
	return c.each(func(i int) error {
		if c.Node(i) != nil {
			return nil
		}
		return c.launch(i)
	})
}

// covers reports whether a project is the one meant, where "" means all.
func covers(meant, project string) bool { return meant == "" || meant == project }

// calls are the RPCs in progress on all the nodes.
type calls struct {
	mu      sync.Mutex
	running map[*call]struct{}
	// While barred is set, calls that barredFrom covers wait for it to close.
	barred     chan struct{}
	barredFrom string
}

type call struct {
	project string
	cancel  context.CancelFunc
	done    chan struct{}
}

// admit is the interceptor that keeps a project's RPCs from overlapping its reset.
func (all *calls) admit(ctx context.Context, rpc transport.Call, next func(context.Context) error) error {
	if rpc.Request == nil || rpc.Project == "" {
		return next(ctx)
	}
	return all.run(ctx, rpc.Project, next)
}

func (all *calls) run(ctx context.Context, project string, next func(context.Context) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	c := &call{project, cancel, make(chan struct{})}
	for barred := all.enter(c); barred != nil; barred = all.enter(c) {
		select {
		case <-barred:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	defer all.leave(c)
	return next(ctx)
}

// enter adds a call, or else returns what it must wait for.
func (all *calls) enter(c *call) <-chan struct{} {
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.barred != nil && covers(all.barredFrom, c.project) {
		return all.barred
	}
	if all.running == nil {
		all.running = map[*call]struct{}{}
	}
	all.running[c] = struct{}{}
	return nil
}

func (all *calls) leave(c *call) {
	all.mu.Lock()
	defer all.mu.Unlock()
	delete(all.running, c)
	close(c.done)
}

// bar holds back a project's new calls, and returns once its running ones have ended or been cancelled.
func (all *calls) bar(project string) (lift func()) {
	const grace = 100 * time.Millisecond
	var running []*call
	all.mu.Lock()
	all.barred, all.barredFrom = make(chan struct{}), project
	for c := range all.running {
		if covers(project, c.project) {
			running = append(running, c)
		}
	}
	all.mu.Unlock()
	impatience := time.AfterFunc(grace, func() {
		for _, c := range running {
			c.cancel()
		}
	})
	defer impatience.Stop()
	for _, c := range running {
		<-c.done
	}
	return func() {
		all.mu.Lock()
		defer all.mu.Unlock()
		close(all.barred)
		all.barred = nil
	}
}
