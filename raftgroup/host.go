package raftgroup

import (
	"cmp"
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/base/sched"
	"github.com/kindred-db/kindred/internal/kv"
	"github.com/kindred-db/kindred/raftgroup/internal/claim"
	"github.com/kindred-db/kindred/raftgroup/internal/cut"
	"github.com/kindred-db/kindred/raftgroup/internal/doubt"
	"github.com/kindred-db/kindred/raftgroup/internal/flow"
	"github.com/kindred-db/kindred/raftgroup/internal/frame"
	"github.com/kindred-db/kindred/raftgroup/internal/logstore"
	"github.com/kindred-db/kindred/raftgroup/internal/loop"
	"github.com/kindred-db/kindred/raftgroup/internal/progress"
	"github.com/kindred-db/kindred/raftgroup/internal/proposal"
	"github.com/kindred-db/kindred/raftgroup/internal/rawnode"
	"github.com/kindred-db/kindred/raftgroup/internal/read"
	"github.com/kindred-db/kindred/raftgroup/internal/retire"
	"github.com/kindred-db/kindred/raftgroup/internal/seatcopy"
	"github.com/kindred-db/kindred/raftgroup/internal/seating"
	"github.com/kindred-db/kindred/raftgroup/internal/transfer"
	"github.com/kindred-db/kindred/raftgroup/internal/watermark"
)

// Host runs the groups of one node. Its exported methods are safe for concurrent use. The others run on the loop, unless they take a context.
type Host struct {
	Counters Counters
	Copier   *Copier

	config Config
	limits Limits
	tasks  *sched.Tasks
	loop   *loop.Loop
	floor  atomic.Int64
	// doubted wakes the task that makes seats sure.
	doubted    sched.Signal
	watermarks *watermark.Table

	// The parts below belong to the loop.
	seats     *seating.Table
	store     *logstore.Store
	groups    *groupTable
	doubts    *doubt.Table
	nodes     rawnode.Pool
	proposals *proposal.Router
	reads     *read.Tracker
	claims    *claim.Table[proposal.Claimant]
	cuts      *cut.Taker[cutReader]
	relay     *cut.Relay[cutReader]
	censuses  []census
	holds     cut.Holds
	retired   retire.Table
	sender    transfer.Sender
	receiver  transfer.Receiver
	source    *seatcopy.Source
	outboxes  frame.Outboxes
	windows   *flow.Windows
	syncer    syncer
	captures  captures

	nextTick time.Duration
	// unsettledUntil is when this node may next give a group back to its home.
	unsettledUntil time.Duration
	// held are the groups that wait for a cut to close.
	held []*group
	// later is work that must not run while a group is being served.
	later   []func()
	scratch scratch
}

// Start recovers the groups that were unfinished when the node last stopped, and begins to serve.
func Start(c Config, layout Layout) (*Host, error) {
	h := &Host{config: c, limits: cmp.Or(c.Hooks.Limits, DefaultLimits()), tasks: sched.NewTasks(c.Sched)}
	h.loop = loop.New(c.Sched, h.round)
	h.nodes = rawnode.Pool{MaxIdle: h.limits.SpareNodes, MessageBytes: h.limits.MessageBytes}
	h.RaiseFloor(c.Floor)
	h.syncer.due, h.doubted = c.Sched.NewSignal(), c.Sched.NewSignal()
	lastID := c.Sched.Random() >> 16
	h.watermarks = watermark.New(lastID)
	if err := loop.Catch(func() { h.open(layout, lastID) }); err != nil {
		return nil, fmt.Errorf("recover the Raft groups: %w", err)
	}
	copying := &seatcopy.Node{
		Loop: h.loop, Store: h.store, Seats: h.seats, Groups: copiedGroups{h.groups, h}, Rows: c.Machine, Apply: h.applyCopied,
		Engine: c.Engine, Endpoint: c.Endpoint, Sched: c.Sched, Tasks: h.tasks,
		MessageBytes: h.limits.MessageBytes, FeedBytes: h.limits.FeedBytes, Copied: &h.Counters.Copied,
	}
	h.Copier = seatcopy.NewCopier(copying)
	h.source = seatcopy.Serve(copying, lastID)
	c.Endpoint.OnGroups(h.receive)
	transferCall.Serve(c.Endpoint, h.receiveTransfer)
	pollCall.Serve(c.Endpoint, h.servePoll)
	lackingCall.Serve(c.Endpoint, h.serveLacking)
	inquiryCall.Serve(c.Endpoint, h.serveInquiry)
	h.beginInquiries()
	h.tasks.Go(h.run)
	h.tasks.Go(h.runSyncs)
	h.tasks.Go(h.runInquiries)
	return h, nil
}

// run plays the loop. Every round has stored what it sent, so after a clean stop nothing is lost.
func (h *Host) run(ctx context.Context) {
	err := h.loop.Run(ctx)
	if err == nil && h.doubts.CountUnsure() == 0 {
		err = h.store.WithdrawWarning()
	}
	if err != nil {
		h.config.Fail(err)
	}
}

func (h *Host) open(layout Layout, lastID uint64) {
	c, began := h.config, h.config.Sched.Now()
	var err error
	h.store, err = logstore.Open(c.Engine, c.Clock, c.Machine)
	loop.Must(err)
	// Starting from a bound that is still to come would push the whole cluster's clock ahead.
	if early := h.store.Bound().Sub(hlc.FromTime(c.Sched.Wall())); early > 0 {
		_ = sched.Sleep(context.Background(), c.Sched, min(early, logstore.BoundLead)) // It cannot be cut short.
	}
	c.Clock.Observe(h.store.Bound())

	held, err := logstore.ReadHoldings(c.Engine)
	loop.Must(err)
	h.seats = seating.NewTable(layout, held, c.Endpoint, c.Hooks.Withheld)
	h.seats.CloseAbsences(c.Absent)
	if held == nil {
		loop.Must(h.store.SaveHoldings(h.seats))
	}
	warned, err := logstore.ReadWarning(c.Engine)
	loop.Must(err)
	h.doubts = doubt.New(h.seats, warned)
	h.groups = newGroupTable(c.Engine, h.store, h.seats, h.doubts, h.limits, began)
	h.windows = flow.New(h.limits.WindowBytes, lastID)
	h.proposals, h.reads = proposal.NewRouter(h.windows, lastID), read.NewTracker(h.seats, h.groups, lastID)
	h.claims = claim.NewTable[proposal.Claimant](c.Endpoint.Up)
	h.cuts = cut.NewTaker(cutHost{h}, h.seats, lastID)
	h.relay = cut.NewRelay(cutHost{h}, h.cuts, lastID)
	h.vouchForThePast()
	h.receiver = transfer.Receiver{Store: h.store, Engine: c.Engine, Rows: c.Machine, ChunkBytes: h.limits.MessageBytes, LastTicket: lastID}
	h.groups.replayJournal()
	h.groups.findDebts()
	h.retired, err = retire.Load(c.Engine)
	loop.Must(err)
	h.endRetirements(layout)
	h.seats.Refresh()
	h.erase(c.Erasure)
	h.resumeTransfers()
}

// Stop fails the work in progress with ErrStopped, and returns once the store is no longer in use.
func (h *Host) Stop() { h.tasks.Stop() }

// Holdings returns what this node answers for now.
func (h *Host) Holdings() *Holdings { return h.seats.Holdings() }

// Layout returns the layout in force.
func (h *Host) Layout() Layout { return h.Holdings().Layout }

// Exclusively runs work while no entry is being applied. It sees every earlier
// write in the store, and what it stages is visible on return. It must be brief.
func (h *Host) Exclusively(ctx context.Context, work func(w kv.Writer) error) error {
	return h.loop.Do(ctx, func() error {
		h.flush()
		defer h.flush()
		return work(h.store.Batch())
	})
}

// round is one pass of the loop. Nothing that it stages is visible, and nothing that it sends leaves, until its end.
func (h *Host) round(work []func()) (dueAt time.Duration) {
	h.Counters.Running.Begin()
	defer h.Counters.Running.End()
	h.groups.now = h.config.Sched.Now()
	if h.holds.Expire(h.now()) {
		h.serveHeld()
	}
	for _, do := range work {
		do()
	}
	h.serveGroups()
	if h.now() >= h.nextTick {
		h.tick()
		h.serveGroups()
	}
	h.flush()
	h.announceWatermark()
	h.beginSync()
	h.sendMarks()
	return min(h.outboxes.Send(h.now(), h.config.Endpoint.SendGroups), h.tickDueAt(), h.holdsDueAt())
}

// serveGroups serves every group that is scheduled, and those that become so meanwhile.
func (h *Host) serveGroups() {
	for h.groups.anyScheduled() || len(h.later) > 0 {
		h.groups.drainScheduled(h.serve)
		later := h.later
		h.later = nil
		for _, do := range later {
			do()
		}
	}
}

func (h *Host) flush() { loop.Must(h.store.Flush()) }

// now is when the round began.
func (h *Host) now() time.Duration { return h.groups.now }

func (h *Host) timing() progress.Timing {
	return progress.Timing{Now: h.now(), RoundTrip: h.config.Endpoint.RoundTrip()}
}
