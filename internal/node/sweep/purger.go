package sweep

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/opsapi"
	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/placement"
	"github.com/kindred-db/kindred/raftgroup"
)

// Purger sees a purge through, while this node is the first live member. It stores
// nothing: each stage can be repeated, and after any setback it starts from the first.
type Purger struct {
	config Config
	last   atomic.Pointer[setback]
}

// setback is why an attempt at a purge did not finish.
type setback struct {
	purge  hlc.Timestamp
	reason string
}

// setbackCall asks a node why its last attempt at the purge of a time did not finish.
var setbackCall = peer.Method[hlc.Timestamp, string]{Name: "sweep.setback", Lane: peer.Calls}

func newPurger(c Config) *Purger {
	p := &Purger{config: c}
	setbackCall.Serve(c.Endpoint, func(_ context.Context, _ peer.NodeID, purge hlc.Timestamp) (string, error) {
		if last := p.last.Load(); last != nil && last.purge == purge {
			return last.reason, nil
		}
		return "", nil
	})
	return p
}

// Begin gives up all history before now. The purge then goes on by itself.
func (p *Purger) Begin(ctx context.Context) error {
	c := p.config
	if backingUp, err := c.Service.BackingUp(ctx); err != nil {
		return err
	} else if backingUp {
		return dberr.New(dberr.Precondition, "a backup is running, and a purge would end it; try again once it is done, or two minutes after it was interrupted")
	}
	latest, err := c.Coordinator.Reader.PickReadTime(ctx)
	if err != nil {
		return err
	}
	catalog, err := c.Member.Update(ctx, func(catalog *placement.Catalog) error {
		if catalog.Restoring != "" {
			return dberr.New(dberr.Precondition, "a restore has not finished; finish or abandon it first")
		}
		catalog.BeginPurge(latest.At + 1)
		return nil
	})
	if err != nil {
		return err
	}
	return c.Member.Spread(ctx, catalog)
}

// Status says how far the latest purge is.
func (p *Purger) Status(ctx context.Context) opsapi.PurgeStatus {
	c := p.config
	catalog := c.Member.Catalog()
	status := opsapi.PurgeStatus{Purge: catalog.Purge}
	if !catalog.Purging() {
		return status
	}
	status.Absent = p.absent(catalog)
	if live := c.Endpoint.Live(catalog.NodeIDs()); len(live) > 0 {
		ctx, cancel := c.Sched.WithTimeout(ctx, time.Second)
		defer cancel()
		status.Remains, _ = setbackCall.Call(ctx, c.Endpoint, live[0], catalog.Purge.At) // The rest holds without it.
	}
	return status
}

func (p *Purger) absent(catalog *placement.Catalog) (addrs []string) {
	for _, node := range catalog.Nodes {
		if !p.config.Endpoint.Up(node.ID) {
			addrs = append(addrs, node.PeerAddr)
		}
	}
	return addrs
}

func (p *Purger) work(ctx context.Context) error {
	c := p.config
	began := c.Member.Catalog()
	if !c.firstLive(began) {
		return nil
	}
	err := p.attempt(ctx, began)
	if err != nil {
		reason, _, _ := strings.Cut(err.Error(), "\n")
		p.last.Store(&setback{began.Purge.At, reason})
	}
	return err
}

func (p *Purger) attempt(ctx context.Context, began *placement.Catalog) error {
	if err := p.runStages(ctx, began); err != nil {
		return err
	}
	_, err := p.config.Member.Update(ctx, func(catalog *placement.Catalog) error {
		if catalog.Purge.At != began.Purge.At || catalog.Purge.Done {
			return placement.ErrUnchanged
		}
		if err := checkUnmoved(began, catalog); err != nil {
			return err
		}
		catalog.Purge.Done = true
		return nil
	})
	return err
}

var errMoving = errors.New("data is moving between nodes")

// checkUnmoved fails if a node may have got, since a purge's stages began, a copy from one that had not yet been purged.
func checkUnmoved(began, now *placement.Catalog) error {
	sameSeats := func(a, b raftgroup.Slot) bool { return slices.Equal(a.Seats, b.Seats) }
	if now.Moving() > 0 || !slices.Equal(began.NodeIDs(), now.NodeIDs()) || !slices.EqualFunc(began.Slots, now.Slots, sameSeats) {
		return errMoving
	}
	return nil
}

func (p *Purger) runStages(ctx context.Context, catalog *placement.Catalog) error {
	if absent := p.absent(catalog); len(absent) > 0 {
		return fmt.Errorf("the node at %s is out of reach", absent[0])
	}
	if catalog.Moving() > 0 {
		return errMoving
	}
	runs := make([]uint64, len(catalog.Nodes))
	for i, node := range catalog.Nodes {
		runs[i] = p.config.Endpoint.Incarnation(node.ID)
	}
	for _, stage := range purgeStages {
		for _, node := range catalog.Nodes {
			if _, err := purgeCall.Call(ctx, p.config.Endpoint, node.ID, purgeOrder{stage, catalog.Version, catalog.Purge.At}); err != nil {
				return fmt.Errorf("the node at %s: %w", node.PeerAddr, err)
			}
		}
	}
	// What a stage deletes is not durable until the last, so a restart may have brought it back.
	for i, node := range catalog.Nodes {
		if p.config.Endpoint.Incarnation(node.ID) != runs[i] {
			return fmt.Errorf("the node at %s has restarted", node.PeerAddr)
		}
	}
	return nil
}
