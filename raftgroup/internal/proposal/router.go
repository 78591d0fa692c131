package proposal

import (
	"iter"
	"slices"
	"time"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/raftgroup/internal/claim"
	"github.com/kindred-db/kindred/raftgroup/internal/flow"
	"github.com/kindred-db/kindred/raftgroup/internal/progress"
	"github.com/kindred-db/kindred/raftgroup/internal/raftlog"
	"github.com/kindred-db/kindred/raftgroup/internal/seating"
)

// ErrOutOfTurns means that the leader's Gate kept a proposal waiting past its patience.
var ErrOutOfTurns = dberr.Sentinel(dberr.Aborted, "raftgroup.no_turn", "the group's commit rate left no turn")

// ErrClaimRefused means that a proposal waited for another's claim, and was not let by.
var ErrClaimRefused = dberr.Sentinel(dberr.Aborted, "raftgroup.claim_refused", "another transaction holds a lock on the entity")

// ErrTooOld means that a proposal began before the floor. An earlier copy of it may have been applied.
var ErrTooOld = dberr.Sentinel(dberr.Unknown, "raftgroup.too_old", "the command is older than what its group remembers")

// Watcher is told, on the loop, each time that a proposal is found waiting for a claim.
type Watcher interface {
	// MayWait reports whether the proposal is to go on waiting.
	MayWait() bool
}

const (
	// RefuseAfter is how long work waits for a majority before it is refused.
	RefuseAfter = time.Second
	// abandonAfter is the same for a proposal that has left this node, whose outcome is worth more waiting.
	abandonAfter = 4 * time.Second
)

// Proposal is a command for a group. It is sent until its result is heard, so it may be applied many times.
type Proposal struct {
	Group seating.GroupID
	// Command may be empty, for a no-op.
	Command []byte
	Turn    Turn
	// Unborn hints that the group is new, which saves looking up its leader.
	Unborn bool
	// Begun, if set, is no later than the first copy of the command, or than what it relies on having read.
	Begun hlc.Timestamp
	// Claim, if set, must be granted first. Unless it is a release, Watcher must be set too.
	Claim   *claim.Request
	Watcher Watcher

	// Result is from one application of the command, and valid if Err is nil.
	Result []byte
	Err    error
	// Sent is false only if the command can never be applied.
	Sent bool
	// Delayed says that it has had to wait for a turn, and Blocked for another's claim.
	Delayed, Blocked bool

	id       uint64
	slot     *seating.Local
	position raftlog.Position
	onEnd    func(*Proposal)
	ended    bool
	// target is the seat that was asked last, or 0 between attempts. incarnation is its node's, then.
	target      seating.Seat
	incarnation uint64
	sentUpTo    flow.Mark
	insist      bool
	// impatient says that the caller has already waited for a majority in vain.
	impatient bool

	timeouts, redirects int
	// quorumAt is when a majority was last up.
	retryAt, quorumAt time.Duration
}

// NoOp returns a proposal of an entry with no command. Once that is applied, every earlier entry
// is committed or lost for good. With insist, the first seat asked stands for election unless it leads.
func NoOp(group seating.GroupID, insist bool) *Proposal {
	return &Proposal{Group: group, insist: insist}
}

// Ended reports whether the proposal has its Result or its Err.
func (p *Proposal) Ended() bool { return p.ended }

// Shared reports whether other readers may hold the keys of a ClaimOnly that has been granted.
func (p *Proposal) Shared() bool { return len(p.Result) > 0 }

// Slot returns the slot of a proposal that has begun.
func (p *Proposal) Slot() *seating.Local { return p.slot }

// Position returns where the entry that gave Result stands in the log.
func (p *Proposal) Position() raftlog.Position { return p.position }

// LikelyLeader stands, in place of a seat, for whoever this node's record says leads the group.
const LikelyLeader seating.Seat = 0

// Router has a node's proposals that are under way.
type Router struct {
	windows *flow.Windows
	lastID  uint64
	byID    map[uint64]*Proposal
	// order has the same, and some that have ended, in an order that replays.
	order []*Proposal
}

// NewRouter returns a router whose IDs follow one. That must differ between runs, or a late answer could pass for a new one.
func NewRouter(windows *flow.Windows, lastID uint64) *Router {
	return &Router{windows: windows, lastID: lastID, byID: map[uint64]*Proposal{}}
}

// Busy reports whether the router needs Tick.
func (r *Router) Busy() bool { return len(r.order) > 0 }

// Begin takes on a proposal, which the caller should then Route. onEnd is called once, when it ends.
func (r *Router) Begin(p *Proposal, slot *seating.Local, now time.Duration, onEnd func(*Proposal)) {
	r.lastID++
	p.id, p.slot, p.onEnd, p.quorumAt = r.lastID, slot, onEnd, now
	r.byID[p.id] = p
	r.order = append(r.order, p)
}

// End ends a proposal, unless it has ended.
func (r *Router) End(p *Proposal, err error) {
	if !p.ended {
		p.ended, p.Err = true, err
		delete(r.byID, p.id)
		p.onEnd(p)
	}
}

// EndSpan ends the proposals to some groups.
func (r *Router) EndSpan(span seating.Span, err error) {
	for _, p := range r.order {
		if span.Has(p.Group) {
			r.End(p, err)
		}
	}
}

// Renumber makes the proposals to some groups deaf to the answers to all that has been sent so far.
func (r *Router) Renumber(meant func(seating.GroupID) bool) {
	for _, p := range r.order {
		if !p.ended && meant(p.Group) {
			delete(r.byID, p.id)
			r.lastID++
			p.id, p.target = r.lastID, 0
			r.byID[p.id] = p
		}
	}
}

// Route returns what to send for a proposal, and to which node: that of a seat or, if it is down, of the
// next that is up. Every node picks the same one, so that they do not start rival elections.
// With no majority it reports false, and Tick will offer the proposal again.
func (r *Router) Route(p *Proposal, seat seating.Seat, t progress.Timing) (to peer.NodeID, sub Submission, ok bool) {
	s := p.slot
	p.target, p.retryAt = 0, t.Now
	if !s.HasQuorum() {
		return 0, sub, false
	}
	for range s.Seats {
		if s.Reachable(p.Group, seat) {
			break
		}
		seat = s.Next(seat)
	}
	sub = Submission{ID: p.id, Turn: p.Turn, Insist: p.insist, Resent: p.Sent, Begun: p.Begun, Claim: p.Claim, Command: p.Command}
	p.target, p.incarnation, p.Sent = seat, s.Incarnation(seat), true
	p.sentUpTo = flow.Mark{}
	r.postpone(p, t)
	return s.Node(seat), sub, true
}

// postpone restarts the wait for an answer. That allows for a slow cluster to work through the command and
// this node's other proposals, since to resend sooner would add to the very load that delays the answer.
func (r *Router) postpone(p *Proposal, t progress.Timing) {
	const perProposal = 500 * time.Microsecond
	work := peer.TransitTime(len(p.Command)) + time.Duration(len(r.byID)-1)*perProposal
	p.retryAt = max(p.retryAt, t.Now+t.RetryTime(p.timeouts+1)+work)
}

// SentUpTo notes where on its link the submission that Route has just returned ends.
func (p *Proposal) SentUpTo(end flow.Mark) { p.sentUpTo = end }

// OnAnswer takes a node's answer. If it returns a proposal, the caller should Route that to the seat.
func (r *Router) OnAnswer(from peer.NodeID, a *Answer, t progress.Timing) (*Proposal, seating.Seat) {
	p := r.byID[a.ID]
	switch {
	case p == nil:
	case a.Verdict == Done: // Any seat's word is good for that, even one that we have given up on.
		p.Result, p.position = a.Result, a.Position
		r.End(p, nil)
	case p.target == 0 || p.slot.Node(p.target) != from:
	case a.Verdict == Queued:
		p.retryAt, p.Delayed = t.Now+Patience+t.RetryTime(1), true
	case a.Verdict == Replicating:
		r.postpone(p, t)
	case a.Verdict == TooOld:
		r.End(p, ErrTooOld)
	case a.Verdict == OutOfTurns:
		r.End(p, ErrOutOfTurns)
	case a.Verdict == ClaimWaiting && p.Watcher.MayWait():
		p.retryAt, p.Blocked = t.Now+claim.ReminderInterval+t.RetryTime(1), true
	case a.Verdict == ClaimWaiting || a.Verdict == ClaimRefused:
		r.End(p, ErrClaimRefused)
	case a.Verdict == Redirect:
		// Seats can disagree for a moment on who leads, and we may not reach the one that does.
		p.redirects++
		p.insist = p.redirects > 2*seating.MaxSeats || !p.slot.Reachable(p.Group, a.Lead)
		if !p.insist {
			return p, a.Lead
		}
		p.redirects = 0
		return p, p.target
	default:
		p.target, p.retryAt = 0, t.Now
	}
	return nil, 0
}

// LayoutChanging makes the proposals in slots whose epochs differ in a new layout start their search again.
func (r *Router) LayoutChanging(next seating.Layout) {
	for _, p := range r.order {
		if p.slot.Epoch != next[p.slot.Index].Epoch {
			p.target = 0
		}
	}
}

// Tick ends the proposals that have long had no majority, and yields those to Route again.
func (r *Router) Tick(t progress.Timing) iter.Seq2[*Proposal, seating.Seat] {
	return func(yield func(*Proposal, seating.Seat) bool) {
		r.order = slices.DeleteFunc(r.order, (*Proposal).Ended)
		for _, p := range r.order {
			if !p.slot.HasQuorum() {
				if waited := t.Now - p.quorumAt; waited > abandonAfter || (!p.Sent && (waited > RefuseAfter || p.impatient)) {
					r.End(p, seating.ErrUnreachable)
				}
				continue
			}
			p.quorumAt = t.Now
			if p.target != 0 && r.windows.Carrying(p.slot.Node(p.target), p.sentUpTo) {
				r.postpone(p, t)
			}
			if seat, due := p.retry(t); due && !yield(p, seat) {
				return
			}
		}
	}
}

func (p *Proposal) retry(t progress.Timing) (seat seating.Seat, due bool) {
	// A frame may be lost, or the leader slow. Only after this many timeouts is it worth an election.
	const patientAttempts = 4
	switch {
	case p.target == 0:
		return LikelyLeader, true
	case !p.slot.Reachable(p.Group, p.target) || p.slot.Incarnation(p.target) != p.incarnation:
		return p.target, true
	case t.Now < p.retryAt:
		return 0, false
	}
	p.timeouts++
	if p.timeouts < patientAttempts {
		return p.target, true
	}
	p.insist = true
	return p.slot.Next(p.target), true
}
