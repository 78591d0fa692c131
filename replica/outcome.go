package replica

import (
	"encoding/binary"
	"slices"
	"time"

	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/base/wire"
	"github.com/kindred-db/kindred/internal/kv"
	"github.com/kindred-db/kindred/internal/model/entity"
)

const (
	// recentBytes is how much of its outcomes a group keeps in its record, where they cost no row.
	recentBytes = 96
	// tidySlack lets expired rows gather, so that a busy group does not look for them at every commit.
	tidySlack = 30 * time.Second
	// tidyRows bounds the rows that one command drops.
	tidyRows = 4096
)

// outcome is the final result of a commit in one group.
type outcome struct {
	id CommitID
	// resolved is set for a transaction's commit, to the stamp of the resolve, and for a refusal of version 2, to its own.
	resolved hlc.Timestamp
	result   []byte
}

func (o outcome) append(b []byte) []byte {
	b = wire.AppendUint(b, o.resolved)
	b = wire.AppendBytes(b, o.result)
	return b
}

func readOutcome(id CommitID, r *wire.Reader) outcome {
	return outcome{
		id:       id,
		resolved: hlc.Timestamp(r.Int()),
		result:   r.Bytes(),
	}
}

// droppable keeps a transaction's commit while any group may hold its lock. Otherwise:
//  1. The transaction is resolved as committed in group A, while B is out of reach.
//  2. Its ID expires, and A drops the outcome.
//  3. B returns with its lock. Recovery finds nothing in A, and aborts in B.
func (o outcome) droppable(stamp, resolvedBelow hlc.Timestamp) bool {
	return o.id.Expires < stamp && (o.resolved == 0 || o.resolved < resolvedBelow)
}

const commitIDSize = 16

// commitKey sorts a group's rows by when they expire. No root key is a prefix of another.
func commitKey(space kv.Space, group entity.Key, id CommitID) []byte {
	key := make([]byte, 0, 1+len(group)+commitIDSize)
	key = append(key, byte(space))
	key = append(key, group...)
	key = binary.BigEndian.AppendUint64(key, uint64(id.Expires))
	key = binary.BigEndian.AppendUint64(key, id.Nonce)
	return key
}

func splitCommitKey(key []byte) (entity.Key, CommitID) {
	group, id := key[1:len(key)-commitIDSize], key[len(key)-commitIDSize:]
	return entity.Key(group), CommitID{
		Expires: hlc.Timestamp(binary.BigEndian.Uint64(id)),
		Nonce:   binary.BigEndian.Uint64(id[8:]),
	}
}

// findOutcome returns the remembered result of the command's commit, or nil.
func (a *application) findOutcome() ([]byte, error) {
	for _, o := range a.state.recent {
		if o.id == a.ID {
			return o.result, nil
		}
	}
	if a.ID.Expires > a.state.lastRow {
		return nil, nil
	}
	value, found, err := a.engine.Get(commitKey(kv.Outcomes, a.group, a.ID))
	if err != nil || !found {
		return nil, err
	}
	r := wire.NewReader(value)
	return readOutcome(a.ID, r).result, r.Done()
}

// recordOutcome makes a result final, and returns it encoded.
func (a *application) recordOutcome(res *Result, resolved hlc.Timestamp) []byte {
	if res.Status.Refused() && !a.version1 {
		resolved = a.stamp
	}
	encoded, s := res.encode(), &a.state
	s.recent = append(s.recent, outcome{a.ID, resolved, encoded})
	size := 0
	for _, o := range s.recent {
		size += commitIDSize + len(o.result)
	}
	for ; size > recentBytes; s.recent = s.recent[1:] {
		o := s.recent[0]
		a.w.Set(commitKey(kv.Outcomes, a.group, o.id), o.append(nil))
		if s.lastRow == 0 || o.id.Expires < s.firstRow {
			s.firstRow = o.id.Expires
		}
		s.lastRow, size = max(s.lastRow, o.id.Expires), size-commitIDSize-len(o.result)
	}
	return encoded
}

// dropExpired drops expired outcomes. Only an entry may do that: a replica that
// applies the log late must find the same outcomes as one that was on time.
func (a *application) dropExpired() error {
	s := &a.state
	s.recent = slices.DeleteFunc(s.recent, func(o outcome) bool { return o.droppable(a.stamp, a.ResolvedBelow) })
	if s.lastRow == 0 || s.firstRow.Add(tidySlack) > a.stamp {
		return nil
	}
	it := a.engine.Iter(commitKey(kv.Outcomes, a.group, CommitID{Expires: s.firstRow}), kv.PrefixEnd(kv.Outcomes.Key(string(a.group))))
	more := it.First()
	dropped := 0
	for ; more; more = it.Next() {
		_, id := splitCommitKey(it.Key())
		s.firstRow = id.Expires
		if dropped == tidyRows || !readOutcome(id, wire.NewReader(it.Value())).droppable(a.stamp, a.ResolvedBelow) {
			break
		}
		a.w.Delete(it.Key())
		dropped++
	}
	if !more {
		s.firstRow, s.lastRow = 0, 0
	}
	return it.Close()
}

// Untidy lists up to limit groups after the one given that have rows which OpTidy would drop.
// It looks at no more than limit groups, and returns where it stopped, or "" at the end.
func (r *Replica) Untidy(after entity.Key, now, resolvedBelow hlc.Timestamp, limit int) (groups []entity.Key, next entity.Key, err error) {
	prefix := kv.Outcomes.Key("")
	it := r.engine.Iter(prefix, kv.PrefixEnd(prefix))
	more := it.First()
	if after != "" {
		more = it.SeekGE(kv.PrefixEnd(kv.Outcomes.Key(string(after))))
	}
	for ; more && limit > 0; limit-- {
		var id CommitID
		next, id = splitCommitKey(it.Key())
		if readOutcome(id, wire.NewReader(it.Value())).droppable(now.Add(-tidySlack), resolvedBelow) {
			groups = append(groups, next)
		}
		more = it.SeekGE(kv.PrefixEnd(kv.Outcomes.Key(string(next))))
	}
	if !more {
		next = ""
	}
	return groups, next, it.Close()
}
