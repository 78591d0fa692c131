package cut

import (
	"slices"
	"time"

	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/raftgroup/internal/progress"
)

const (
	// crowdTime, and a few round trips, is how long after another node's cut the cluster counts as busy with them.
	crowdTime = 10 * time.Millisecond
	// waryTime is how long a node takes its own cuts once the first node has failed it.
	waryTime = 2 * time.Second
)

// RelayHost carries out what a Relay decides.
type RelayHost[Reader any] interface {
	Order(peer.NodeID, Order)
	Answer(Reader, hlc.Timestamp, error)
}

// Relay has one node, the first, take the cuts of all the others' readers. If each took its own,
// a busy cluster's messages would grow with the square of its size.
//
// Any node's cut is as good as any other's, so nothing's safety rests on who is first. Readers that it fails go to this node's Taker.
type Relay[Reader any] struct {
	host RelayHost[Reader]
	own  *Taker[Reader]
	// One order is out at a time. ordered are its readers, and waiting those of the next.
	ordered, waiting []relayed[Reader]
	to               peer.NodeID
	ticket           uint64
	giveUpAt         time.Duration

	crowdedUntil, waryUntil time.Duration
}

type relayed[Reader any] struct {
	reader Reader
	census bool
}

// NewRelay returns a relay whose tickets follow one. That must differ between runs.
func NewRelay[Reader any](host RelayHost[Reader], own *Taker[Reader], lastTicket uint64) *Relay[Reader] {
	return &Relay[Reader]{host: host, own: own, ticket: lastTicket}
}

// Busy reports whether the relay needs Tick.
func (r *Relay[Reader]) Busy() bool { return len(r.ordered) > 0 }

// NoteOthersCut says that another node has opened a cut here. A lone reader has nobody to share with, and saves the hop.
func (r *Relay[Reader]) NoteOthersCut(now progress.Timing) {
	r.crowdedUntil = now.Now + crowdTime + 4*now.RoundTrip
}

// Join has a reader answered with a cut whose instant is later than now. It may not join the order that is out:
//
//  1. The first node takes the cut, and its grant is slow to come back.
//  2. A commit above the cut is acknowledged.
//  3. A reader who knows of that arrives here, gets the grant, and misses the commit.
func (r *Relay[Reader]) Join(reader Reader, census bool, now progress.Timing) {
	r.waiting = append(r.waiting, relayed[Reader]{reader, census})
	if !r.Busy() {
		r.orderNext(now)
	}
}

func (r *Relay[Reader]) orderNext(now progress.Timing) {
	if len(r.waiting) == 0 {
		return
	}
	readers, seats := r.waiting, r.own.seats
	r.waiting, r.to = nil, seats.Stampers[0]
	if r.to == seats.Self() || !seats.Peers.Up(r.to) || now.Now >= r.crowdedUntil || now.Now < r.waryUntil {
		r.takeHere(readers, now)
		return
	}
	r.ticket++
	r.ordered, r.giveUpAt = readers, now.Now+now.RetryTime(0)+3*now.RoundTrip
	r.host.Order(r.to, Order{Ticket: r.ticket, Census: slices.ContainsFunc(readers, func(w relayed[Reader]) bool { return w.census })})
}

func (r *Relay[Reader]) takeHere(readers []relayed[Reader], now progress.Timing) {
	for _, w := range readers {
		r.own.Join(w.reader, w.census, now)
	}
}

// OnGrant takes the first node's answer.
func (r *Relay[Reader]) OnGrant(g Grant, now progress.Timing) {
	switch {
	case g.Ticket != r.ticket || !r.Busy():
	case g.At == 0:
		r.giveUp(now)
	default:
		served := r.ordered
		r.ordered = nil
		for _, w := range served {
			r.host.Answer(w.reader, g.At, nil)
		}
		r.orderNext(now)
	}
}

// Tick gives up an order that is not being answered.
func (r *Relay[Reader]) Tick(now progress.Timing) {
	if r.Busy() && (now.Now >= r.giveUpAt || r.own.down(r.to)) {
		r.giveUp(now)
	}
}

func (r *Relay[Reader]) giveUp(now progress.Timing) {
	readers := slices.Concat(r.ordered, r.waiting)
	r.ordered, r.waiting, r.waryUntil = nil, nil, now.Now+waryTime
	r.takeHere(readers, now)
}
