package replica

import (
	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/base/wire"
	"github.com/kindred-db/kindred/internal/kv"
	"github.com/kindred-db/kindred/internal/model/entity"
	"github.com/kindred-db/kindred/raftgroup"
)

// application is one command being applied to one group.
type application struct {
	*Replica
	Command
	w     kv.Writer
	group entity.Key
	state State
	stamp hlc.Timestamp
	// awaited says that the result goes to a client.
	awaited bool
	found   foundEntities

	charged, deleted bool
	indexUpdates     int

	// Most commands have one mutation, whose evaluation then allocates nothing.
	loneWrite  [1]write
	loneResult [1]MutationResult
}

// Apply implements raftgroup.StateMachine.
func (r *Replica) Apply(w kv.Writer, group raftgroup.ID, state []byte, stamp hlc.Timestamp, command []byte, awaited bool) (raftgroup.Applied, error) {
	a := &r.applying
	*a = application{Replica: r, w: w, group: entity.Key(group), stamp: stamp, awaited: awaited}
	defer func() { *a = application{} }() // It would keep the command in memory.
	var err error
	if a.Command, err = decodeCommand(command); err != nil {
		return raftgroup.Applied{}, err
	}
	if a.state, err = DecodeState(state); err != nil {
		return raftgroup.Applied{}, err
	}
	result, err := a.run(command)
	if err != nil {
		return raftgroup.Applied{}, err
	}
	a.noteEmptying()
	result = wire.AppendUint(result[:len(result):len(result)], a.indexUpdates)
	return raftgroup.Applied{State: a.state.encode(), Result: result, Charged: a.charged}, nil
}

func (a *application) run(command []byte) (result []byte, err error) {
	// The outcome is looked up first, since the store does not yet show what dropExpired deletes.
	if result, err = a.findOutcome(); err != nil {
		return nil, err
	}
	if err := a.dropExpired(); err != nil || result != nil {
		return result, err
	}
	lock := a.locks.find(a.group, a.ID)
	switch {
	case a.Op == OpTidy && a.At != 0:
		return (&Result{Status: Committed, At: a.stamp}).encode(), a.purgeOutcomes()
	case a.Op == OpTidy || a.Op == OpReserve:
		for _, key := range a.Keys {
			a.w.Set(kv.Reservations.Key(string(key)), nil)
			a.state.reserves = true
		}
		return (&Result{Status: Committed, At: a.stamp}).encode(), nil
	case lock != nil && a.Op == OpResolve:
		return a.resolve(lock)
	case lock != nil:
		return lock.result, nil
	case a.ID.Expires < a.stamp:
		return (&Result{Status: Forgotten}).encode(), nil
	case a.Op == OpCommit || a.Op == OpPrepare:
		return a.commitOrPrepare(command)
	default:
		// A fence or a resolve has come first. The resolve is an abort, since a transaction commits
		// only after all its prepares. Either must be remembered:
		//  1. A copy of the commit is delayed on its way to the leader.
		//  2. The fence finds nothing, and the client is told ABORTED.
		//  3. The copy arrives, and would apply.
		return a.recordOutcome(&Result{Status: Aborted}, 0), nil
	}
}

// commitOrPrepare checks a command's conditions, and carries it out. The leader could not check them:
//  1. A leader finds that the version which a transaction read is current.
//  2. An earlier entry, which it has not yet applied, writes that entity.
//  3. The commit applies after that entry, and the write is lost.
func (a *application) commitOrPrepare(command []byte) ([]byte, error) {
	current, err := a.readsCurrent()
	if err != nil {
		return nil, err
	}
	if !current {
		return a.recordOutcome(&Result{Status: Aborted}, 0), nil
	}
	if locks := a.locks.of(a.group); len(locks) > 0 {
		wanted := a.accessSet()
		for _, l := range locks {
			if wanted.conflicts(l.accessSet) {
				return (&Result{Status: Blocked, Holder: l.Owner}).encode(), nil
			}
		}
	}
	res, writes, err := a.evaluate(&a.Command, true)
	switch {
	case err != nil:
		return nil, err
	case res.Status.Refused():
		return a.recordOutcome(&res, 0), nil
	case a.Op == OpCommit:
		return a.commit(&a.Command, &res, writes, a.stamp, 0)
	}

	res.Status, res.At, res.Others = Prepared, a.stamp, a.Keys
	if a.At != 0 {
		res.At = a.At
	}
	if a.awaited {
		if err := a.countIndexUpdates(writes); err != nil {
			return nil, err
		}
	}
	result := res.encode()
	row := lockRow{res.At, result, command}.encode()
	a.w.Set(commitKey(kv.Locks, a.group, a.ID), row)
	return result, a.takeLock(a.group, row, a.found)
}

func (a *application) readsCurrent() (bool, error) {
	if a.ReadAt != 0 && a.state.Written > a.ReadAt {
		return false, nil
	}
	for _, read := range a.Reads {
		stored, err := a.current(read.Key)
		if err != nil || versionOf(stored) != read.Version {
			return false, err
		}
	}
	return true, nil
}

func (a *application) resolve(lock *Lock) ([]byte, error) {
	a.w.Delete(commitKey(kv.Locks, a.group, a.ID))
	a.locks.release(lock)
	if a.At == 0 {
		return a.recordOutcome(&Result{Status: Aborted}, 0), nil
	}
	a.found = lock.found
	res, writes, err := a.evaluate(&lock.command, false)
	if err != nil {
		return nil, err
	}
	if res.Status.Refused() {
		panic("group " + a.group.String() + ": an entity changed under a lock")
	}
	return a.commit(&lock.command, &res, writes, a.At, a.stamp)
}

func (a *application) commit(c *Command, res *Result, writes []write, at, resolved hlc.Timestamp) ([]byte, error) {
	if err := a.eachWrite(c, writes, func(w *write) error { return a.write(w, at) }); err != nil {
		return nil, err
	}
	a.charged = len(c.Mutations) > 0
	if a.charged {
		a.state.charge(c.Rate, at)
	}
	res.Status, res.At = Committed, at
	return a.recordOutcome(res, resolved), nil
}
