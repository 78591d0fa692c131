package raftgroup

import (
	"fmt"
	"sync/atomic"
	"time"

	"github.com/kindred-db/kindred/internal/base/sched"
	"github.com/kindred-db/kindred/internal/peer"
)

// Host runs the groups of one node. Its exported methods are safe for concurrent use.
type Host struct {
	Config
	Counters Counters

	tasks *sched.Tasks
	wake  sched.Signal
	// shared is for readers outside the loop.
	shared atomic.Pointer[Holdings]
	// erased is the epoch of the last erasure carried out.
	erased atomic.Uint64
	loans  loans
	levels map[peer.NodeID]level

	inbox inbox

	// Everything below belongs to the loop.
	now      time.Duration
	nextTick time.Duration
	// placed is the layout as the catalog has it, and layout is as in Holdings.
	placed, layout Layout
	layoutVersion  uint64
	seatSets       Layout
	slots          []*slot

	groups map[ID]*group
	awake  []*group // the same groups, in an order that replays
	// stirred are the groups that may have something to do in this round.
	stirred []*group
	// later is work that must not run inside a group's turn.
	later []func()
	// finished are the callers to wake once this round's writes are visible.
	finished []*waiter
	nextID   uint64
	// seatScratch saves an allocation on every read.
	seatScratch [MaxSeats]Seat

	store     store
	journal   journal
	outboxes  outboxes
	spares    spares
	proposals proposals
	reads     reads
	transfers transfers
	watches   []watch
	captures  []*capture
	// catchingUp counts the awake groups that are bringing a seat up to date.
	catchingUp int
	sweepSlot  int
	sweepAt    time.Duration
}

// storeFailure carries an error from the store or the state machine up to the
// loop, through raft if need be. Nothing can be done about one but to stop.
type storeFailure struct{ error }

func check(err error) {
	if err != nil {
		panic(storeFailure{err})
	}
}

// guard runs work, and returns the storeFailure that ends it, if any.
func guard(work func()) (err error) {
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case storeFailure:
			err = cause.error
		default:
			panic(cause)
		}
	}()
	work()
	return nil
}

// Start recovers the groups that were unfinished when the node last stopped, and begins to serve.
func Start(c Config, layout Layout) (*Host, error) {
	h := &Host{
		Config: c, tasks: sched.NewTasks(c.Sched), wake: c.Sched.NewSignal(), now: c.Sched.Now(),
		groups: map[ID]*group{}, nextID: c.Sched.Random() >> 16,
	}
	h.proposals.byID, h.reads.byID = map[uint64]*Proposal{}, map[uint64]*read{}
	// Nobody else may run a round until the loop's task has started.
	h.inbox.waiters, h.inbox.running = map[*waiter]struct{}{}, true
	if err := guard(func() {
		h.openStore()
		h.openHoldings(layout)
		h.replayJournal()
		h.findDebts()
		h.erased.Store(h.readCounter(erasedKey))
		h.carryOut(c.Erasure)
		h.resumeInstalls()
	}); err != nil {
		return nil, fmt.Errorf("recover the Raft groups: %w", err)
	}
	c.Endpoint.OnGroups(h.receive)
	snapshotCall.Serve(c.Endpoint, h.receiveChunk)
	censusCall.Serve(c.Endpoint, h.serveCensus)
	takenCall.Serve(c.Endpoint, h.noteTaken)
	h.serveLoans()
	h.tasks.Go(h.run)
	h.tasks.Go(h.runSyncs)
	return h, nil
}

// Stop fails the work in progress with ErrStopped, and returns once the store is no longer in use.
func (h *Host) Stop() { h.tasks.Stop() }

// serveGroups gives a turn to every stirred group, and to those stirred meanwhile.
func (h *Host) serveGroups() {
	for len(h.stirred)+len(h.later) > 0 {
		for i := 0; i < len(h.stirred); i++ {
			g := h.stirred[i]
			h.serve(g)
			g.stirred, h.stirred[i] = false, nil
		}
		h.stirred = h.stirred[:0]
		later := h.later
		h.later = nil
		for _, do := range later {
			do()
		}
	}
}

func (h *Host) newID() uint64 {
	h.nextID++
	return h.nextID
}
