// Package txn turns clients' commits and reads into work for Raft groups: it
// allocates IDs, keeps the ceiling, picks read times, and commits across groups.
//
// Two rules shape it. A command may be applied any number of times, late, by a
// leader that we have given up on; so only a result that a group has recorded is
// believed, and to say "nothing was written" we first have the group record that.
// And no outcome depends on the coordinator: any node can finish any commit.
package txn

import (
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/base/sched"
	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/placement"
	"github.com/kindred-db/kindred/raftgroup"
	"github.com/kindred-db/kindred/replica"
)

// Config is what a Store stands on.
type Config struct {
	Host     *raftgroup.Host
	Replica  *replica.Replica
	Endpoint *peer.Endpoint
	Sched    sched.Scheduler
	Clock    *hlc.Clock
	Log      *slog.Logger
	Catalog  *placement.LocalCatalog
	// ScatterRoots gives a new root any ID. Otherwise it mostly gets one whose group this node will lead, which saves a hop.
	ScatterRoots bool
	// Room, if set, refuses a commit when disks are short of space. One that only deletes adds nothing.
	Room func(adds bool) error
}

// env is what every part of this package works through.
type env struct {
	endpoint *peer.Endpoint
	sched    sched.Scheduler
	clock    *hlc.Clock
	log      *slog.Logger
	// awaitClock returns once the clock is fit to date a commit or judge a time.
	awaitClock func(context.Context) error
	// waitingCalls counts the node's calls that wait for claims.
	waitingCalls *atomic.Int64
}

// Store reads and writes single groups. It never changes the catalog, so the catalog can be kept in it.
type Store struct {
	env
	config   Config
	proposer *proposer
	resolver *resolver
	onePhase *onePhase
	reader   *Reader
}

// NewStore returns a store that serves its registers to peers.
func NewStore(c Config) *Store {
	e := env{endpoint: c.Endpoint, sched: c.Sched, clock: c.Clock, log: c.Log, waitingCalls: new(atomic.Int64)}
	e.awaitClock = func(ctx context.Context) (err error) {
		if c.Clock.IgnoresWall() {
			_, err = c.Host.PickReadTime(ctx) // It waits for peers, or says that there are none.
		}
		return err
	}
	s := &Store{env: e, config: c}
	s.proposer = &proposer{env: e, host: c.Host, settings: c.Catalog.Settings}
	s.resolver = &resolver{env: e, proposer: s.proposer, replica: c.Replica}
	s.onePhase = &onePhase{proposer: s.proposer, resolver: s.resolver}
	s.reader = &Reader{env: e, host: c.Host, replica: c.Replica, resolver: s.resolver, catalog: c.Catalog}
	loadCall.Serve(c.Endpoint, s.serveLoad)
	return s
}

// Coordinator is the parts that serve the clients of one node. Each is safe for concurrent use.
type Coordinator struct {
	Reader       *Reader
	Snapshots    *Snapshots
	GlobalReader *GlobalReader
	Committer    *Committer
	Transactions *Transactions
	IDs          *IDAllocator
	History      *History

	tasks *sched.Tasks
}

// Start builds the parts on a store and a member, and starts their upkeep.
func Start(s *Store, member *placement.Member) *Coordinator {
	e, host := s.env, s.config.Host
	c := &Coordinator{Reader: s.reader, History: &History{clock: e.clock, member: member, proposer: s.proposer}, tasks: sched.NewTasks(e.sched)}
	admission := newAdmission(e.sched, s.config.Room)
	twoPhase := &twoPhase{proposer: s.proposer, resolver: s.resolver, host: host, tasks: c.tasks}
	claims := newClaims(e, host, c.tasks)
	shutOuts := placement.NewShutOuts(member, host)
	everyNode := &attendance{env: e, member: member, shutOuts: shutOuts}
	c.Snapshots = &Snapshots{env: e, host: host, reader: s.reader, attendance: everyNode}
	c.GlobalReader = &GlobalReader{
		env: e, host: host, reader: s.reader, snapshots: c.Snapshots, member: member, attendance: everyNode, tasks: c.tasks, counting: map[hlc.Timestamp]*pollRound{},
	}
	c.IDs = &IDAllocator{
		env: e, host: host, member: member, register: s.Register(idRegister), proposer: s.proposer, admission: admission, scatterRoots: s.config.ScatterRoots,
		quota: newRootQuota(e.endpoint, member),
	}
	c.Committer = &Committer{env: e, admission: admission, pacer: pacer{s.reader}, claims: claims, ids: c.IDs, proposer: s.proposer, onePhase: s.onePhase, twoPhase: twoPhase}
	c.Transactions = &Transactions{
		env: e, snapshots: c.Snapshots, claims: claims, committer: c.Committer, ids: c.IDs, proposer: s.proposer, resolver: s.resolver,
		open: table{byName: map[name]*Transaction{}}, started: e.clock.Now(),
	}
	absorbCall.Serve(e.endpoint, c.Committer.pacer.serveAbsorb)
	workingCall.Serve(e.endpoint, twoPhase.serveWorking)
	postponeCall.Serve(e.endpoint, twoPhase.times.servePostpone)
	cutCall.Serve(e.endpoint, c.Snapshots.serveCut)
	abortedCall.Serve(e.endpoint, c.Transactions.serveAborted)
	noteAbortsCall.Serve(e.endpoint, c.Transactions.serveNoteAborts)

	u := &upkeep{env: e, host: host, replica: s.config.Replica, member: member, reader: s.reader, proposer: s.proposer, resolver: s.resolver, history: c.History}
	c.tasks.Go(c.IDs.leaseEarly)
	c.tasks.Every(100*time.Millisecond, u.recoverLocks)
	c.tasks.Every(100*time.Millisecond, shutOuts.Rejoin)
	c.tasks.Every(100*time.Millisecond, c.Snapshots.spareNoOps)
	c.tasks.Every(time.Second, func(ctx context.Context) {
		c.Transactions.open.expire(e.sched.Now())
		u.shareSettled(ctx)
	})
	c.tasks.Every(5*time.Second, u.foldLogs)
	c.tasks.Every(max(replica.Period/10, time.Second), u.collect)
	return c
}

// Stop aborts the open transactions, and waits for the background work to end.
func (c *Coordinator) Stop() {
	c.Transactions.handOverAborts()
	c.tasks.Stop()
}
