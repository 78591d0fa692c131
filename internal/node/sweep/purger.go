package sweep

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/opsapi"
	"github.com/kindred-db/kindred/placement"
	"github.com/kindred-db/kindred/raftgroup"
)

// Purger sees a purge through, while this node is the first live member. It keeps
// nothing: each stage can be repeated, and after any setback it starts from the first.
type Purger struct{ config Config }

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
func (p *Purger) Status() opsapi.PurgeStatus {
	catalog := p.config.Member.Catalog()
	status := opsapi.PurgeStatus{Purge: catalog.Purge}
	if catalog.Purging() {
		status.Absent = p.absent(catalog)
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
	setback := p.runStages(ctx, began)
	if ctx.Err() != nil {
		return ctx.Err()
	}
	_, err := c.Member.Update(ctx, func(catalog *placement.Catalog) error {
		next := placement.Purge{At: began.Purge.At, Done: true}
		if err := errors.Join(setback, checkUnmoved(began, catalog)); err != nil {
			next.Done = false
			next.Remains, _, _ = strings.Cut(err.Error(), "\n")
		}
		if catalog.Purge.At != next.At || catalog.Purge.Done || catalog.Purge == next {
			return placement.ErrUnchanged
		}
		catalog.Purge = next
		return nil
	})
	return err
}

// checkUnmoved fails if a node may have got, since a purge's stages began, a copy from one that had not yet been purged.
func checkUnmoved(began, now *placement.Catalog) error {
	sameSeats := func(a, b raftgroup.Slot) bool { return slices.Equal(a.Seats, b.Seats) }
	if now.Moving() > 0 || !slices.Equal(began.NodeIDs(), now.NodeIDs()) || !slices.EqualFunc(began.Slots, now.Slots, sameSeats) {
		return errors.New("data is moving between nodes")
	}
	return nil
}

func (p *Purger) runStages(ctx context.Context, catalog *placement.Catalog) error {
	if absent := p.absent(catalog); len(absent) > 0 {
		return fmt.Errorf("the node at %s is out of reach", absent[0])
	}
	if err := checkUnmoved(catalog, catalog); err != nil {
		return err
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
