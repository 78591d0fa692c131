package placement

import (
	"context"
	"time"

	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/base/sched"
	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/raftgroup"
)

// A node that does not answer may have a stamped entry of a group that nobody
// else has heard of, and could commit it below a snapshot when it returns. So a
// snapshot goes on without a node only after three steps, each in the catalog:
//
//  1. The node is shut out under a new epoch. Nothing that it has can commit now.
//  2. The others each apply all that any of them has, and the absence is closed.
//     Whatever the node has that they lack was therefore never committed.
//  3. To return, the node drops its unapplied entries, and raises the epoch again.

// Logs are the Raft logs of a node's groups.
type Logs interface {
	GlobalReadBarrier(ctx context.Context, layout raftgroup.Layout) (hlc.Timestamp, error)
	Sync(ctx context.Context) error
	DropUnapplied(ctx context.Context, layout raftgroup.Layout) error
}

// ShutOuts takes those steps at one node.
type ShutOuts struct {
	env
	member *Member
	host   Logs
	// presentAt is when Rejoin last found this node not to be absent.
	presentAt time.Duration
}

// NewShutOuts also has the node do its share of the second step for its peers.
func NewShutOuts(member *Member, host Logs) *ShutOuts {
	s := &ShutOuts{env: member.env, member: member, host: host}
	applyAllCall.Serve(s.endpoint, s.serveApplyAll)
	return s
}

// Begin is the first step.
func (s *ShutOuts) Begin(ctx context.Context, down []peer.NodeID) error {
	_, err := s.member.Update(ctx, func(catalog *Catalog) error { return catalog.ShutOut(down, s.endpoint.Up) })
	if err == nil {
		s.log.Warn("strong global reads go on without nodes that do not answer", "nodes", down)
	}
	return err
}

var applyAllCall = peer.Method[uint64, struct{}]{Name: "seat.apply", Lane: peer.Calls}

// Close is the second step, for every absence in a catalog.
func (s *ShutOuts) Close(ctx context.Context, under *Catalog) error {
	nodes := under.Active()
	if err := sched.Parallel(s.sched, len(nodes), func(i int) error {
		_, err := applyAllCall.Call(ctx, s.endpoint, nodes[i], under.Version)
		return err
	}); err != nil {
		return err
	}
	_, err := s.member.Update(ctx, func(catalog *Catalog) error {
		// A seat that changed hands meanwhile was not among those that applied.
		if !catalog.Slots.Equal(under.Slots) {
			return ErrUnchanged
		}
		return catalog.CloseAbsences(under.Absences)
	})
	return err
}

func (s *ShutOuts) serveApplyAll(ctx context.Context, _ peer.NodeID, version uint64) (none struct{}, err error) {
	if err = s.member.Await(ctx, version); err == nil {
		_, err = s.host.GlobalReadBarrier(ctx, s.member.Catalog().Slots)
	}
	if err == nil {
		err = s.host.Sync(ctx)
	}
	return none, err
}

// Rejoin is the third step, if this node is absent. One task calls it, again and again.
func (s *ShutOuts) Rejoin(ctx context.Context) {
	// While some node cannot reach this one, it would only shut it out again.
	const patience, attemptTime = 2 * time.Second, 3 * time.Second
	catalog := s.member.Catalog()
	if catalog.AbsenceOf(s.endpoint.ID()) == nil {
		s.presentAt = s.sched.Now()
		return
	}
	absence, active := *catalog.AbsenceOf(s.endpoint.ID()), catalog.Active()
	if len(s.endpoint.Live(active)) < len(active) && s.sched.Now()-s.presentAt < patience {
		return
	}
	ctx, cancel := s.sched.WithTimeout(ctx, attemptTime+8*s.endpoint.RoundTrip())
	defer cancel()
	var err error
	if absence.Closed {
		err = s.host.DropUnapplied(ctx, catalog.Slots)
	}
	if err == nil {
		_, err = s.member.Update(ctx, func(catalog *Catalog) error { return catalog.Readmit(absence) })
	}
	if err != nil {
		s.log.Debug("could not take this node's seats back yet", "error", err)
	}
}
