package placement

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/kindred-db/kindred/internal/base/sched"
	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/raftgroup"
)

// mover does one node's part in moves. All that it must remember is in the catalog and the host's holdings.
type mover struct {
	env
	member *Member
	host   *raftgroup.Host
	self   peer.NodeID
	// refusals counts the hand-overs that have failed in a row.
	refusals int
	// dropCopiesAt is when to stop keeping copies whose moves have been called off, or zero if there are none.
	dropCopiesAt time.Duration
}

// StartMoves makes the node take the seats that the catalog gives it, and drop those that it takes away.
func (cl *Cluster) StartMoves(member *Member, host *raftgroup.Host) {
	m := &mover{env: cl.env, member: member, host: host, self: cl.endpoint.ID()}
	s := &shrinker{env: cl.env, member: member, host: host}
	catchUpCall.Serve(cl.endpoint, s.serveCatchUp)
	for _, run := range []func(context.Context){m.run, s.run} {
		cl.tasks.Go(func(ctx context.Context) {
			if cl.Await(ctx, 1) == nil { // Until then the endpoint has no peers.
				run(ctx)
			}
		})
	}
}

func (m *mover) run(ctx context.Context) {
	const shortestPause, longestPause, reportEvery = 10 * time.Millisecond, 500 * time.Millisecond, 10 * time.Second
	pause, reportAt := shortestPause, m.sched.Now()+reportEvery
	for version := uint64(1); m.member.Await(ctx, version) == nil && ctx.Err() == nil; {
		catalog, began := m.member.Catalog(), m.sched.Now()
		err := m.step(ctx, catalog)
		if err == nil {
			version, pause = catalog.Version+1, shortestPause
			continue
		}
		now := m.sched.Now()
		if pause == shortestPause {
			reportAt = began + reportEvery
		}
		if now >= reportAt {
			m.log.Warn("a move is stalled; still trying", "error", err)
			reportAt = now + reportEvery
		}
		_ = sched.Sleep(ctx, m.sched, pause) // The loop's condition sees ctx end.
		pause = min(2*pause, longestPause)
	}
}

// step does what a catalog asks of this node, most urgent first. It returns nil
// if there is nothing more to do until the catalog changes.
func (m *mover) step(ctx context.Context, c *Catalog) (err error) {
	for _, do := range []func(context.Context, *Catalog) error{m.fill, m.recordTaken, m.refresh, m.copy, m.drop, m.mergeBirths} {
		if m.member.Catalog() != c {
			return nil
		}
		err = errors.Join(err, do(ctx, c))
	}
	return err
}

// filling lists the seats that are this node's to fill, and that it has taken or not.
func (m *mover) filling(c *Catalog, taken bool) (places []raftgroup.Place) {
	held := m.host.Holdings()
	for i, s := range c.Slots {
		if s.Awaits(m.self) && s.Expected(m.self) && held.Has(i) == taken {
			places = append(places, raftgroup.Place{Slot: i, Seat: s.Filling.Seat})
		}
	}
	return places
}

func keep(places []raftgroup.Place, wanted func(raftgroup.Place) bool) []raftgroup.Place {
	return slices.DeleteFunc(slices.Clone(places), func(p raftgroup.Place) bool { return !wanted(p) })
}

func (m *mover) fill(ctx context.Context, c *Catalog) (err error) {
	// A hand-over spares the slot's groups their elections, so it is worth a few tries.
	const patience = 4
	places := m.filling(c, false)
	if len(places) == 0 {
		m.refusals = 0
		return nil
	}
	spread, cancel := m.sched.WithTimeout(ctx, callTime)
	defer cancel()
	_ = m.member.Spread(spread, c) // A node that is still behind refuses, and is asked again.
	for _, from := range m.endpoint.Live(c.NodeIDs()) {
		if theirs := keep(places, func(p raftgroup.Place) bool { return c.Slots[p.Slot].Filling.From == from }); len(theirs) > 0 {
			err = errors.Join(err, m.host.Copier.HandOver(ctx, c.Slots, from, theirs))
		}
	}
	if err == nil {
		m.refusals = 0
	} else {
		m.refusals++
		if m.refusals < patience {
			return err
		}
	}
	places = m.filling(c, false)
	if len(places) > 0 {
		if err = m.host.Copier.Rebuild(ctx, c.Slots, places); err == nil && len(m.filling(c, false)) > 0 {
			err = raftgroup.ErrUnreachable
		}
	}
	return err
}

func (m *mover) recordTaken(ctx context.Context, c *Catalog) error {
	places, held := m.filling(c, true), m.host.Holdings()
	if len(places) == 0 {
		return nil
	}
	err := m.host.Copier.Announce(ctx, c.Slots, places)
	if err == nil {
		_, err = m.member.updateSoon(ctx, func(next *Catalog) error { return next.recordTaken(c.Slots, places, held) })
	}
	if err == nil {
		m.log.Info("took seats", "seats", len(places))
	}
	return err
}

// refresh corrects what the catalog says of this node.
func (m *mover) refresh(ctx context.Context, c *Catalog) error {
	correct := func(c *Catalog) error {
		n, self := c.Node(m.self), m.endpoint.Self()
		if n == nil || (n.PeerAddr == self.PeerAddr && n.ClientAddr == self.ClientAddr && n.Zone == self.Zone && !n.Replaced) {
			return ErrUnchanged
		}
		n.PeerAddr, n.ClientAddr, n.Zone, n.Replaced = self.PeerAddr, self.ClientAddr, self.Zone, false
		return nil
	}
	if correct(&Catalog{Nodes: slices.Clone(c.Nodes)}) != nil {
		return nil
	}
	_, err := m.member.updateSoon(ctx, correct)
	return err
}

var errCopyKept = errors.New("a copy is kept in case its move is planned again")

func (m *mover) drop(ctx context.Context, c *Catalog) error {
	slots, kept := m.spareCopies(c, m.host.Holdings().Surplus(m.self, c.Slots, c.placesFor(m.self)))
	if len(slots) == 0 {
		return kept
	}
	return errors.Join(kept, m.host.Copier.Drop(ctx, slots, func() bool {
		now := m.member.Catalog()
		return now != c && len(now.placesFor(m.self)) > 0
	}))
}

// spareCopies takes the unfinished copies out of some surplus slots, for a while. A node's moves are called off
// when it has been out of reach for a moment, and most are planned again soon after its return.
func (m *mover) spareCopies(c *Catalog, surplus []int) (rest []int, kept error) {
	const grace = 5 * time.Second
	held, coming := m.host.Holdings(), c.placesFor(m.self)
	rest = slices.DeleteFunc(slices.Clone(surplus), func(slot int) bool {
		return held.Copying(slot) && c.Slots[slot].SeatOf(m.self) == 0 && !slices.ContainsFunc(coming, func(p raftgroup.Place) bool { return p.Slot == slot })
	})
	now := m.sched.Now()
	switch {
	case len(rest) == len(surplus):
		m.dropCopiesAt = 0
		return surplus, nil
	case m.dropCopiesAt == 0 || !c.Slots[raftgroup.SystemSlot].HasMajority(m.endpoint.Up):
		m.dropCopiesAt = now + grace
	case now >= m.dropCopiesAt:
		return surplus, nil
	}
	return rest, errCopyKept
}

// copy copies every slot that has the same source, and then claims those seats.
func (m *mover) copy(ctx context.Context, c *Catalog) error {
	places := c.placesFor(m.self)
	if len(places) == 0 {
		return nil
	}
	// A seat whose holder cannot hand it over has no one source.
	sources := map[raftgroup.Place]peer.NodeID{}
	for _, p := range places {
		if s := c.Slots[p.Slot]; s.Active(s.Node(p.Seat)) && m.endpoint.Up(s.Node(p.Seat)) {
			sources[p] = s.Node(p.Seat)
		}
	}
	surplus := m.host.Holdings().Surplus(m.self, c.Slots, places)
	places = keep(places, func(p raftgroup.Place) bool {
		return !slices.Contains(surplus, p.Slot) && movable(c.Slots[p.Slot], p.Seat, m.endpoint.Up)
	})
	if len(places) == 0 || c.AbsenceOf(m.self) != nil {
		return raftgroup.ErrUnreachable
	}
	from := sources[places[m.sched.Random()%uint64(len(places))]] // One that keeps refusing must not delay the rest.
	places = keep(places, func(p raftgroup.Place) bool { return sources[p] == from })
	m.dropCopiesAt = 0
	m.log.Info("copying slots", "slots", len(places), "rebuilding", from == 0)
	places, err := m.host.Copier.Copy(ctx, c.Slots, from, places)
	if err != nil {
		return err
	}
	next, err := m.member.updateSoon(ctx, func(next *Catalog) error { return next.changeHands(m.self, places, m.endpoint.Up) })
	if err == nil && next.Version == c.Version {
		err = raftgroup.ErrUnreachable
	}
	return err
}

func (m *mover) mergeBirths(ctx context.Context, c *Catalog) (err error) {
	var places []raftgroup.Place
	for i, s := range c.Slots {
		switch {
		case !s.Elects || s.HomeNode() != m.self:
		case slices.ContainsFunc(s.Seats, func(id peer.NodeID) bool { return !s.Active(id) || !m.endpoint.Up(id) }):
			err = errors.New("a new or rebuilt home has yet to hear from every other seat")
		default:
			places = append(places, raftgroup.Place{Slot: i, Seat: s.HomeSeat()})
		}
	}
	if len(places) == 0 {
		return err
	}
	if err := m.host.Copier.MergeBirths(ctx, c.Slots, places); err != nil {
		return err
	}
	_, err = m.member.updateSoon(ctx, func(next *Catalog) error { return next.recordMerged(c.Slots, places) })
	return err
}
