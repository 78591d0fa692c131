package txn

import (
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/base/sched"
	"github.com/kindred-db/kindred/internal/model/entity"
	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/placement"
	"github.com/kindred-db/kindred/raftgroup"
	"github.com/kindred-db/kindred/replica"
)

// upkeep is a node's background work on locks, outcomes and old versions.
type upkeep struct {
	env
	host     *raftgroup.Host
	replica  *replica.Replica
	member   *placement.Member
	reader   *Reader
	proposer *proposer
	resolver *resolver
	history  *History
	// recoverAt is when recoverLocks may next look.
	recoverAt time.Duration
}

// recoverLocks finishes the transactions whose locks have stood for a while and
// whose coordinators are no longer at work on them.
func (u *upkeep) recoverLocks(ctx context.Context) {
	const patience, attemptTime, atOnce = 200 * time.Millisecond, 3 * time.Second, 256
	// A wide transaction has a lock in each group. Looking them over is then done the less often, and recovery gets the longer.
	const lookTime, recoveryTime = 20 * time.Microsecond, 5 * time.Millisecond
	if u.sched.Now() < u.recoverAt {
		return
	}
	locks, held, now := time.Duration(u.replica.LockCount()), u.host.Holdings(), u.sched.Now()
	u.recoverAt = now + locks*lookTime
	extra := locks * recoveryTime
	all := u.replica.OwnersWhere(func(l *replica.Lock) bool {
		// Each replica waits longer than the one before, so that usually one does the work.
		rank := time.Duration(1 + max(slices.Index(u.reader.Holders(l.Group), u.endpoint.ID()), 0))
		return now-l.Since >= rank*(patience+2*u.endpoint.RoundTrip()) && held.HasGroup(raftgroup.ID(l.Group))
	})
	if len(all) == 0 {
		return
	}
	ctx, cancel := u.sched.WithTimeout(ctx, attemptTime+extra+8*u.endpoint.RoundTrip())
	defer cancel()
	err := sched.Parallel(u.sched, min(len(all), atOnce), func(i int) error {
		// A coordinator that is down, or does not say so in time, is not at work.
		asking, cancel := u.sched.WithTimeout(ctx, (attemptTime+extra)/3+4*u.endpoint.RoundTrip())
		defer cancel()
		if working, _ := workingCall.Call(asking, u.endpoint, all[i].Coordinator, all[i].ID); working {
			return nil
		}
		var groups []entity.Key
		for _, l := range u.reader.locksInHeldSlots(func(l *replica.Lock) bool { return l.ID == all[i].ID }) {
			groups = append(groups, l.Group)
		}
		if len(groups) == 0 {
			return nil
		}
		return u.resolver.finishFor(ctx, all[i], groups)
	})
	if err != nil {
		u.log.Debug("could not recover a transaction yet", "error", err)
	}
}

// foldLogs does what writes and queries have left for later.
func (u *upkeep) foldLogs(context.Context) {
	if err := u.replica.FoldUsage(); err != nil {
		u.log.Warn("could not update the statistics", "error", err)
	}
	if err := errors.Join(u.replica.FileChanges(), u.replica.DropOverlays()); err != nil {
		u.log.Warn("could not tidy what queries of the past read", "error", err)
	}
}

func (u *upkeep) collect(ctx context.Context) {
	err := u.replica.Collect(u.history.horizon())
	if err == nil {
		err = u.tidy(ctx)
	}
	if err != nil && ctx.Err() == nil {
		u.log.Warn("could not collect old versions and outcomes", "error", err)
	}
}

// shareSettled tells peers below what time this node has no lock, and works out
// the same for the cluster. Every prepare of a committed transaction is on a
// majority, so any majority's word will do, however old, if it was given for the same seats.
func (u *upkeep) shareSettled(ctx context.Context) {
	held := u.host.Holdings()
	own, err := u.host.Settled(ctx, func(settled hlc.Timestamp) hlc.Timestamp {
		return u.replica.EarliestLock(settled, func(group entity.Key) bool { return held.HasGroup(raftgroup.ID(group)) })
	})
	if err != nil || held != u.host.Holdings() {
		return
	}
	version := held.Layout.Version()
	u.endpoint.UpdateVitals(func(v *peer.Vitals) { v.Settled, v.SettledUnder = own, version })

	if layout := u.member.Catalog().Slots; layout.Equal(held.Layout) {
		u.proposer.settled.Store(int64(min(own, settledByMajorities(layout, version, u.endpoint.Vitals))))
	}
}

// settledByMajorities returns the highest time that a majority of every slot has called settled under a version of the layout.
func settledByMajorities(layout raftgroup.Layout, version uint64, vitalsOf func(peer.NodeID) peer.Vitals) hlc.Timestamp {
	cluster := hlc.Timestamp(math.MaxInt64)
	var times []hlc.Timestamp
	for _, slot := range layout {
		times = times[:0]
		for _, node := range slot.Seats {
			vitals := vitalsOf(node)
			if vitals.SettledUnder != version || slot.Awaits(node) {
				vitals.Settled = 0
			}
			times = append(times, vitals.Settled)
		}
		slices.Sort(times)
		cluster = min(cluster, times[len(times)-slot.Majority()])
	}
	return cluster
}

// tidy has idle groups drop the outcomes that their last commits left behind.
func (u *upkeep) tidy(ctx context.Context) error {
	const atOnce = 256
	for after := entity.Key(""); ; {
		groups, next, err := u.replica.Untidy(after, u.clock.Now(), hlc.Timestamp(u.proposer.settled.Load()), atOnce)
		if err != nil {
			return err
		}
		var parts []*part
		for _, group := range groups {
			if holders := u.reader.Holders(group); len(holders) > 0 && holders[0] == u.endpoint.ID() {
				parts = append(parts, &part{group: group, command: replica.Command{Op: replica.OpTidy}})
			}
		}
		u.proposer.propose(ctx, parts)
		if firstError(parts) != nil || next == "" {
			return nil // Groups that cannot be reached now are found again next time.
		}
		after = next
	}
}
