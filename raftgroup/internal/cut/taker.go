package cut

import (
	"slices"
	"time"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/raftgroup/internal/progress"
	"github.com/kindred-db/kindred/raftgroup/internal/seating"
)

// ErrNodeMissing means that a node which may be stamping entries does not answer. It must be shut out, and its absence closed.
var ErrNodeMissing = dberr.Sentinel(dberr.Unavailable, "raftgroup.node_missing", "a snapshot is waiting for a node that does not answer")

// SilenceError is ErrNodeMissing for nodes that are up, and have answered no try. A disk that hangs stops no heartbeat.
type SilenceError struct{ Nodes []peer.NodeID }

func (e SilenceError) Error() string { return ErrNodeMissing.Error() }
func (e SilenceError) Unwrap() error { return ErrNodeMissing }

// A hold lasts for a few times as long as recent cuts have taken, between these bounds.
const shortestHold, longestHold = 5 * time.Millisecond, time.Second

// patientTries is how often a cut is begun for a node that is up and does not answer.
const patientTries = 4

// Host carries out what a Taker decides. It calls the Taker back only later.
type Host[Reader any] interface {
	Clock() hlc.Timestamp
	// Ask sends a request to a node, which may be this one.
	Ask(peer.NodeID, Request)
	// Answer gives a reader its time, or an error.
	Answer(Reader, hlc.Timestamp, error)
}

// Taker takes the cuts of one node's readers. It opens one at a time. A reader may join that until its
// second round begins, since the cut's instant is then still to come.
type Taker[Reader any] struct {
	host      Host[Reader]
	seats     *seating.Table
	lastRound uint64
	opening   *attempt[Reader]
	closing   []*attempt[Reader]
	// queued want a census, which the cut that is opening has not asked for.
	queued []Reader
	// usual is about how long a cut has lately taken.
	usual time.Duration
}

type attempt[Reader any] struct {
	readers   []Reader
	id, round uint64
	version   uint64
	// nodes are all that are asked, and awaited those that have yet to answer this round.
	nodes, awaited []peer.NodeID
	// at is the cut's time, or until the first round ends the least that it can be.
	at, lowestClock hlc.Timestamp
	began, retryAt  time.Duration
	census          bool
	listed          Listings
	tries
}

// tries counts what has befallen the earlier attempts for some readers.
type tries struct {
	spoiled, unanswered int
	// silent are the nodes that each unanswered one was left waiting for.
	silent []peer.NodeID
}

func (t *tries) noteUnanswered(awaited []peer.NodeID) {
	if t.unanswered == 0 {
		t.silent = slices.Clone(awaited)
	}
	t.silent = slices.DeleteFunc(t.silent, func(node peer.NodeID) bool { return !slices.Contains(awaited, node) })
	t.unanswered++
}

// NewTaker returns a taker whose rounds follow one. That must differ between runs, or a late reply could pass for a new one.
func NewTaker[Reader any](host Host[Reader], seats *seating.Table, lastRound uint64) *Taker[Reader] {
	return &Taker[Reader]{host: host, seats: seats, lastRound: lastRound}
}

// Busy reports whether the taker needs Tick.
func (t *Taker[Reader]) Busy() bool { return t.opening != nil || len(t.closing) > 0 }

// Join has a reader answered with a cut whose instant is later than now, and which takes a census if asked.
func (t *Taker[Reader]) Join(r Reader, census bool, now progress.Timing) {
	switch {
	case t.opening == nil:
		t.begin(&attempt[Reader]{readers: []Reader{r}, census: census}, now)
	case census && !t.opening.census:
		t.queued = append(t.queued, r)
	default:
		t.opening.readers = append(t.opening.readers, r)
	}
}

func (t *Taker[Reader]) beginQueued(now progress.Timing) {
	if readers := t.queued; t.opening == nil && len(readers) > 0 {
		t.queued = nil
		t.begin(&attempt[Reader]{readers: readers, census: true}, now)
	}
}

func (t *Taker[Reader]) begin(a *attempt[Reader], now progress.Timing) {
	a.nodes, a.version, a.at, a.began = t.seats.Stampers, t.seats.Version, t.host.Clock(), now.Now
	if a.unanswered >= patientTries {
		t.answer(a, 0, SilenceError{a.silent})
		return
	}
	if t.seats.AnyAbsenceOpen() || slices.ContainsFunc(a.nodes, t.down) {
		t.answer(a, 0, ErrNodeMissing)
		return
	}
	if len(a.nodes) == 1 && a.nodes[0] == t.seats.Self() {
		t.answer(a, a.at, nil) // Both conditions hold at this very instant.
		return
	}
	a.id, t.opening = t.lastRound+1, a
	t.open(a, now)
}

func (t *Taker[Reader]) down(node peer.NodeID) bool { return !t.seats.Peers.Up(node) }

func (t *Taker[Reader]) open(a *attempt[Reader], now progress.Timing) {
	hold := min((3*max(t.usual, now.RoundTrip)+shortestHold)<<min(a.spoiled, 8), longestHold)
	a.listed = nil
	t.ask(a, Request{Above: a.at, Hold: hold, Census: a.census}, now)
}

func (t *Taker[Reader]) ask(a *attempt[Reader], q Request, now progress.Timing) {
	t.lastRound++
	a.round, a.lowestClock, a.retryAt = t.lastRound, 0, now.Now+now.RetryTime(a.unanswered)
	a.awaited = append(a.awaited[:0], a.nodes...)
	q.Round, q.Cut, q.LayoutVersion = a.round, a.id, a.version
	for _, node := range a.nodes {
		if q.Census && !q.Opens() {
			q.Listed = Listings{a.listed.For(node)}
		}
		t.host.Ask(node, q)
	}
}

func (t *Taker[Reader]) find(round uint64) *attempt[Reader] {
	if t.opening != nil && t.opening.round == round {
		return t.opening
	}
	if i := slices.IndexFunc(t.closing, func(a *attempt[Reader]) bool { return a.round == round }); i >= 0 {
		return t.closing[i]
	}
	return nil
}

// OnReply takes a node's reply.
func (t *Taker[Reader]) OnReply(from peer.NodeID, reply *Reply, now progress.Timing) {
	a := t.find(reply.Round)
	if a == nil || !slices.Contains(a.awaited, from) {
		return
	}
	a.awaited = slices.DeleteFunc(a.awaited, func(node peer.NodeID) bool { return node == from })
	switch {
	case reply.LayoutVersion != a.version:
		t.abandon(a, now)
		t.answer(a, 0, seating.ErrLayoutChanged)
	case a == t.opening:
		t.onOpened(a, reply, now)
	case reply.Applied > a.at:
		t.noteDuration(a, now)
		t.abandon(a, now)
		a.spoiled++
		t.retry(a, now)
	case len(a.awaited) == 0:
		t.noteDuration(a, now)
		t.abandon(a, now)
		t.answer(a, a.at, nil)
	}
	t.beginQueued(now)
}

func (t *Taker[Reader]) onOpened(a *attempt[Reader], reply *Reply, now progress.Timing) {
	for _, l := range reply.Listed {
		a.listed.Add(l)
	}
	a.at = max(a.at, reply.Applied)
	if a.lowestClock == 0 || reply.Clock < a.lowestClock {
		a.lowestClock = reply.Clock
	}
	switch {
	case len(a.awaited) > 0:
	case a.lowestClock < a.at:
		t.open(a, now) // The frames raise the clocks.
	default:
		t.opening, t.closing = nil, append(t.closing, a)
		t.ask(a, Request{Above: a.at, Census: a.census}, now)
	}
}

func (t *Taker[Reader]) noteDuration(a *attempt[Reader], now progress.Timing) {
	t.usual += (now.Now - a.began - t.usual) / 4
}

// abandon lets go of an attempt, and of its holds.
func (t *Taker[Reader]) abandon(a *attempt[Reader], now progress.Timing) {
	if a == t.opening {
		t.opening = nil
		t.ask(a, Request{}, now)
	}
	t.closing = slices.DeleteFunc(t.closing, func(other *attempt[Reader]) bool { return other == a })
}

func (t *Taker[Reader]) retry(a *attempt[Reader], now progress.Timing) {
	if next := t.opening; next != nil {
		next.readers, next.spoiled = append(next.readers, a.readers...), max(next.spoiled, a.spoiled)
		return
	}
	t.begin(a, now)
}

func (t *Taker[Reader]) answer(a *attempt[Reader], at hlc.Timestamp, err error) {
	for _, r := range a.readers {
		t.host.Answer(r, at, err)
	}
}

// Tick starts again the cuts that are not being answered, and forgets the readers that have gone.
func (t *Taker[Reader]) Tick(now progress.Timing, gone func(Reader) bool) {
	attempts := slices.Clone(t.closing)
	if t.opening != nil {
		attempts = slices.Insert(attempts, 0, t.opening)
	}
	for _, a := range attempts {
		a.readers = slices.DeleteFunc(a.readers, gone)
		if len(a.readers) == 0 {
			t.abandon(a, now)
		} else if now.Now >= a.retryAt || slices.ContainsFunc(a.awaited, t.down) {
			a.noteUnanswered(a.awaited)
			t.abandon(a, now)
			t.retry(a, now)
		}
	}
	t.beginQueued(now)
}
