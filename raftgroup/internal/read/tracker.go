package read

import (
	"iter"
	"slices"
	"time"

	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/raftgroup/internal/progress"
	"github.com/kindred-db/kindred/raftgroup/internal/proposal"
	"github.com/kindred-db/kindred/raftgroup/internal/raftlog"
	"github.com/kindred-db/kindred/raftgroup/internal/seating"
)

// Replica is this node's copy of the groups. Asking it changes nothing.
type Replica interface {
	// Report is this seat's own. installing says that the rows are being replaced, and do not yet show what it has applied.
	Report(seating.GroupID, *seating.Local) (own Report, installing bool)
}

// Action is something that a read needs done.
type Action struct {
	Kind ActionKind
	// Group is set for AwaitApply and ProposeNoOp.
	Group  *Group
	Target raftlog.Position
	Insist bool
	// Leaderless says that a shut-out of the nodes that are down would have spared the no-op.
	Leaderless bool
	Err        error
}

// ActionKind says which.
type ActionKind uint8

// The kinds of action.
const (
	// SendProbes sends the read's NextWave.
	SendProbes ActionKind = iota + 1
	// AwaitApply adds the read to the group's Waiters, until Target.
	AwaitApply
	// ProposeNoOp proposes one, as the group's NoOp, and then does AwaitApply with its position. Being
	// proposed after the read began, and stamped after its time, it is always a good target.
	ProposeNoOp
	// End answers the caller with Err.
	End
)

// Tracker has a node's reads that are under way. The actions that it returns are valid until its next call but NextWave.
type Tracker struct {
	seats   *seating.Table
	replica Replica
	lastID  uint64
	byID    map[uint64]*Read
	// order has the same, and some that have ended, in an order that replays.
	order []*Read

	actions     []Action
	wave        wave
	seatScratch [seating.MaxSeats]seating.Seat
}

// NewTracker returns a tracker whose IDs follow one. That must differ between runs, or a late reply could pass for a new one.
func NewTracker(seats *seating.Table, replica Replica, lastID uint64) *Tracker {
	return &Tracker{seats: seats, replica: replica, lastID: lastID, byID: map[uint64]*Read{}}
}

// Busy reports whether the tracker needs Tick.
func (t *Tracker) Busy() bool { return len(t.order) > 0 }

// All returns the reads that are under way, and some that have ended.
func (t *Tracker) All() []*Read { return t.order }

// New returns a read of some groups at a time, or at zero for the latest. Any task may call it.
func New(at hlc.Timestamp, groups []seating.GroupID) *Read {
	r := &Read{At: at, groups: make([]Group, len(groups)), unfinished: len(groups)}
	for i, id := range groups {
		r.groups[i].ID = id
	}
	return r
}

// Begin takes on a read, unless this node cannot serve one of its groups. The caller should then
// send its NextWave and Advance it.
func (t *Tracker) Begin(r *Read, now time.Duration) error {
	for i := range r.groups {
		g := &r.groups[i]
		g.Slot = t.seats.Of(g.ID)
		if !g.Slot.Serving || g.withheld() {
			return seating.ErrNotHeld
		}
	}
	t.add(r, now)
	return nil
}

func (t *Tracker) add(r *Read, now time.Duration) {
	t.lastID++
	r.id, r.quorumAt = t.lastID, now
	t.byID[r.id] = r
	t.order = append(t.order, r)
}

// PickTime has a read that has just begun choose its own time, no earlier than this node's clock.
func (t *Tracker) PickTime(r *Read, clock hlc.Timestamp) {
	r.At, r.dating = clock, picking
	r.clocks = append(make([]nodeClock, 0, 3), nodeClock{t.seats.Self(), clock})
}

// AwaitTime has a read that has just begun wait for FixTime. Its probes leave meanwhile, and serve for any time that they confirm.
func (t *Tracker) AwaitTime(r *Read, clock hlc.Timestamp) { r.At, r.dating = clock, awaiting }

// FixTime gives such a read its time. The caller should then Advance it.
func (t *Tracker) FixTime(r *Read, at hlc.Timestamp) {
	r.At, r.dating, r.waves = at, dated, min(r.waves, 1)
}

// BeginTargeted takes on a read whose targets are known with no probe. The caller must add each of its groups to their Waiters.
func (t *Tracker) BeginTargeted(r *Read, groups []seating.GroupID, now progress.Timing) {
	r.groups, r.unfinished = make([]Group, len(groups)), len(groups)
	for i, id := range groups {
		r.groups[i] = Group{ID: id, Slot: t.seats.Of(id)}
	}
	r.retryAt = now.Now + now.RetryTime(0)
	t.add(r, now.Now)
}

// Remove lets go of a read, and reports false if that had been done.
func (t *Tracker) Remove(r *Read) bool {
	if r.ended {
		return false
	}
	r.ended = true
	delete(t.byID, r.id)
	return true
}

// OnReply takes a node's reply. If it returns a read, the caller should Advance that.
func (t *Tracker) OnReply(from peer.NodeID, reply *Reply) *Read {
	r := t.byID[reply.Read]
	if r == nil {
		return nil
	}
	for _, a := range reply.Groups {
		if a.Number >= uint64(len(r.groups)) {
			continue
		}
		g := &r.groups[a.Number]
		if known := &g.reports[g.Slot.SeatOf(from)]; a.Epoch == g.Slot.Epoch && a.Term != 0 && reply.Clock >= known.clock {
			*known = timedReport{a.Report, reply.Clock}
		}
	}
	if r.dating == picking && reply.LayoutVersion == t.seats.Version {
		r.clocks = append(r.clocks, nodeClock{from, reply.Clock})
	}
	r.unanswered = max(r.unanswered-1, 0)
	return r
}

// Advance takes a read as far as the replies so far allow.
func (t *Tracker) Advance(r *Read) []Action {
	t.actions = t.actions[:0]
	if r.dating == picking {
		r.pickTime(t.seats.NodeSets)
	}
	if r.dating != dated {
		return nil
	}
	askAgain := false
	for i := range r.groups {
		if g := &r.groups[i]; g.probing() && (!g.hasMajority(r.At) || !t.chooseTarget(r, g)) {
			askAgain = true
		}
	}
	if r.unfinished == 0 {
		t.actions = append(t.actions, Action{Kind: End})
	} else if askAgain && r.unanswered == 0 && r.waves < 2 {
		t.actions = append(t.actions, Action{Kind: SendProbes})
	}
	return t.actions
}

// chooseTarget decides from a majority's reports. It reports false if it needs more.
func (t *Tracker) chooseTarget(r *Read, g *Group) bool {
	own, installing := t.replica.Report(g.ID, g.Slot)
	g.reports[g.Slot.Own] = timedReport{own, r.At}
	target, lead, leaderHeard := g.highestReported(r.At)
	silent, inReach := t.silentSeats(r, g)
	// The cluster's own groups are in no snapshot, so it is no matter how a read of one orders their stamps.
	needsLeader := r.At != 0 || g.Slot.Index != seating.SystemSlot
	switch {
	case needsLeader && !leaderHeard && silent != 0:
		// The leader of the highest term knows all that has been stamped and can commit. So do all the seats together.
		if inReach == silent || inReach.Has(lead) {
			return false
		}
		t.actions = append(t.actions, Action{Kind: ProposeNoOp, Group: g, Leaderless: true})
	case needsLeader && !leaderHeard && g.anyAdrift():
		t.actions = append(t.actions, Action{Kind: ProposeNoOp, Group: g}) // Then not even all the seats do.
	case installing || own.Applied.Before(target):
		t.actions = append(t.actions, Action{Kind: AwaitApply, Group: g, Target: target})
	default:
		g.targeted, g.finished = true, true
		r.unfinished--
	}
	return true
}

// silentSeats returns the seats that have not answered and may have an entry that will commit, and those of them that are up.
func (t *Tracker) silentSeats(r *Read, g *Group) (silent, inReach seating.SeatSet) {
	for seat := range g.Slot.Others {
		if !g.reports[seat].counts(r.At) && !t.seats.Absent(g.Slot, seat) {
			silent.Add(seat)
			if g.Slot.Reachable(g.ID, seat) {
				inReach.Add(seat)
			}
		}
	}
	return silent, inReach
}

// LayoutChanging discards what was heard under epochs that differ in a new layout.
// It yields the reads of slots in which this node will take no part.
func (t *Tracker) LayoutChanging(next seating.Layout, now time.Duration) iter.Seq[*Read] {
	return func(yield func(*Read) bool) {
		for _, r := range t.order {
			r.clocks, r.retryAt = r.clocks[:min(len(r.clocks), 1)], now
			lost := false
			for i := range r.groups {
				g := &r.groups[i]
				if slot := next[g.Slot.Index]; slot.Epoch != g.Slot.Epoch {
					clear(g.reports[:])
					lost = lost || !slot.Active(t.seats.Self())
				}
			}
			if lost && !yield(r) {
				return
			}
		}
	}
}

// Tick yields what to do for the reads that have stalled. beingReplaced
// says of a group that a state transfer is arriving or being installed.
func (t *Tracker) Tick(now time.Duration, beingReplaced func(seating.GroupID) bool) iter.Seq2[*Read, []Action] {
	return func(yield func(*Read, []Action) bool) {
		t.order = slices.DeleteFunc(t.order, func(r *Read) bool { return r.ended })
		for _, r := range t.order {
			t.actions = t.actions[:0]
			t.tick(r, now, beingReplaced)
			if len(t.actions) > 0 && !yield(r, t.actions) {
				return
			}
		}
	}
}

func (t *Tracker) tick(r *Read, now time.Duration, beingReplaced func(seating.GroupID) bool) {
	// A replica that stays behind through this many waves may be out of the leader's reach.
	const patientWaves = 4
	// A transfer may take minutes, and another replica can answer meanwhile.
	if r.anyUnfinished(func(g *Group) bool { return g.withheld() || (r.waves > 2 && beingReplaced(g.ID)) }) {
		t.actions = append(t.actions, Action{Kind: End, Err: seating.ErrNotHeld})
		return
	}
	if (r.dating == picking && !t.seats.NodeSets.HasMajorities(t.seats.Peers.Up)) || r.anyUnfinished(func(g *Group) bool { return !g.Slot.HasQuorum() }) {
		r.retryAt = now
		if now-r.quorumAt > proposal.RefuseAfter {
			t.actions = append(t.actions, Action{Kind: End, Err: seating.ErrUnreachable})
		}
		return
	}
	r.quorumAt = now
	if now < r.retryAt {
		return
	}
	for i := range r.groups {
		g := &r.groups[i]
		stuck := r.dating == dated && !g.finished && (!g.probing() || (r.waves >= 2 && g.hasMajority(r.At)))
		if stuck && (g.NoOp == nil || g.NoOp.Ended()) {
			t.actions = append(t.actions, Action{Kind: ProposeNoOp, Group: g, Insist: r.waves > patientWaves})
		}
	}
	t.actions = append(t.actions, Action{Kind: SendProbes})
}

func (r *Read) anyUnfinished(is func(*Group) bool) bool {
	for i := range r.groups {
		if g := &r.groups[i]; !g.finished && is(g) {
			return true
		}
	}
	return false
}

func (g *Group) withheld() bool { return g.Slot.Withholds(g.ID, g.Slot.Own) }
