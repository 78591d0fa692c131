package sweep

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/kindred-db/kindred/internal/base/sched"
	"github.com/kindred-db/kindred/raftgroup"
	"github.com/kindred-db/kindred/replica"
)

const (
	// reclaimInterval is how often a node considers looking for vacant groups.
	reclaimInterval = time.Minute
	// recheckTime is how often it looks whatever it has noted. Elections and moves leave records with no note.
	recheckTime = 24 * time.Hour
	// deference is how much longer a group must have been vacant for a seat that is not its home to see to it.
	deference = time.Hour
	// scanGroups is how many records are read between rests, and attemptBytes bounds the IDs in one attempt.
	scanGroups, attemptBytes = 4096, 1 << 20
)

// Reclaimer finds the groups that are vacant, and has every seat drop their records.
type Reclaimer struct {
	config    Config
	retirer   *retirer
	checkedAt time.Duration
	// lookAt keeps the looks to a small share of the time, however many groups there are.
	lookAt time.Duration
}

func (r *Reclaimer) work(ctx context.Context) {
	const share = 20
	c := r.config
	if c.Sched.Now()-r.checkedAt > recheckTime {
		r.checkedAt = c.Sched.Now()
		c.Replica.Emptyings.Note(0)
	}
	began := c.Sched.Now()
	if began < r.lookAt || !c.Replica.Emptyings.TakeBefore(c.Coordinator.History.Vacancy().Floor) {
		return
	}
	if err := r.ReclaimNow(ctx); err != nil && ctx.Err() == nil {
		c.Replica.Emptyings.Note(0)
		c.Log.Debug("could not reclaim the records of empty groups yet", "error", err)
	}
	r.lookAt = began + share*(c.Sched.Now()-began)/2 // Half of that time was rest.
}

// ReclaimNow makes one pass over this node's records.
func (r *Reclaimer) ReclaimNow(ctx context.Context) error {
	c := r.config
	vacancy, layout := c.Coordinator.History.Vacancy(), c.Member.Catalog().Slots
	_, err := r.pass(ctx, vacancy, func(g replica.Empty) bool {
		since := g.Since
		if layout.Of(g.Group).HomeNode() != c.Endpoint.ID() {
			since = since.Add(deference)
		}
		if since >= vacancy.Floor {
			c.Replica.Emptyings.Note(since)
		}
		return since < vacancy.Floor
	})
	return err
}

// pass tries to reclaim the empty groups that are due, in the slots that this node holds, and returns how many it could not.
func (r *Reclaimer) pass(ctx context.Context, vacancy replica.Vacancy, due func(replica.Empty) bool) (left int, err error) {
	c := r.config
	bySlot, size, count := map[int][]raftgroup.ID{}, 0, 0
	for from, more := raftgroup.ID(""), true; more; more = from != "" {
		began, held := c.Sched.Now(), c.Host.Holdings()
		var empty []replica.Empty
		if empty, from, err = c.Replica.EmptyGroups(from, scanGroups); err != nil {
			return 0, err
		}
		for _, g := range empty {
			if slot := held.Layout.Index(g.Group); held.Has(slot) && due(g) {
				bySlot[slot], size, count = append(bySlot[slot], g.Group), size+len(g.Group), count+1
			}
		}
		if from != "" {
			err = sched.Sleep(ctx, c.Sched, c.Sched.Now()-began)
		}
		if err == nil && count > 0 && (size > attemptBytes || from == "") {
			var reclaimed int
			reclaimed, err = r.attempt(ctx, vacancy, bySlot)
			left += count - reclaimed
			bySlot, size, count = map[int][]raftgroup.ID{}, 0, 0
		}
		if err != nil {
			return 0, err
		}
	}
	if left > 0 {
		c.Replica.Emptyings.Note(0)
	}
	return left, nil
}

// attempt has the seats agree on some groups, lets the catalog decide, and returns how many were reclaimed.
func (r *Reclaimer) attempt(ctx context.Context, vacancy replica.Vacancy, bySlot map[int][]raftgroup.ID) (reclaimed int, err error) {
	c := r.config
	catalog, ticket := c.Member.Catalog(), c.Sched.Random()
	var offered []raftgroup.Retirement
	for _, i := range slices.Sorted(maps.Keys(bySlot)) {
		if slot := catalog.Slots[i]; catalog.AtRest(i) && len(c.Endpoint.Live(slot.Seats)) == len(slot.Seats) {
			offered = append(offered, raftgroup.Retirement{Slot: i, Epoch: slot.Epoch, Ticket: ticket, Groups: bySlot[i]})
		}
	}
	// Only the catalog can end an attempt, and writes to its groups wait for that.
	if len(offered) == 0 || !catalog.Slots[raftgroup.SystemSlot].HasMajority(c.Endpoint.Up) {
		return 0, nil
	}
	agreed := r.retirer.agree(ctx, catalog.Slots, vacancy, offered)
	catalog, err = r.retirer.end(ctx, offered, func(slot int) bool { return len(agreed[slot]) > 0 }, vacancy.Floor)
	if err != nil {
		return 0, err
	}
	for _, list := range offered {
		if list.Reclaimed(catalog.Slots) {
			reclaimed += len(agreed[list.Slot])
		}
	}
	return reclaimed, c.Member.Spread(ctx, catalog)
}
