package raftgroup

import (
	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/kv"
)

// StateMachine is what the groups replicate. All but the two that export run on the loop,
// and see in the store everything that was staged for the group before.
type StateMachine interface {
	// Apply stages the effect of a committed command. The effect may depend only
	// on the arguments and the group's replicated rows. An error stops the node.
	// Unless the command is awaited here, nobody reads its result.
	Apply(w kv.Writer, group ID, state []byte, stamp hlc.Timestamp, command []byte, awaited bool) (Applied, error)
	// Flushing may stage last rows in a batch that is about to be committed.
	Flushing(w kv.Writer)
	// Flushed says that all that was staged is now visible in the store.
	Flushed()
	// Export visits a group's rows in order, from a key on, until visit returns false. They are valid during the visit.
	Export(r kv.Reader, group ID, start []byte, visit func(key, value []byte) bool) error
	// ExportsHistoryFrom returns a time before which Export may leave out replaced versions, from any reader opened so far.
	ExportsHistoryFrom(group ID) hlc.Timestamp
	// Import makes the part of a group that a chunk covers equal to the chunk, so the zero
	// chunk erases the group. held has the rows that are stored, or is nil if there are none.
	// It does a bounded amount of work. Until resume is nil, it is called again with chunk.From(resume):
	// starting over would step across every row that it has deleted.
	Import(w kv.Writer, held kv.Reader, group ID, chunk Chunk) (resume []byte, err error)
	// LacksHistory says that the rows about to be imported may lack the versions replaced before a time.
	LacksHistory(w kv.Writer, group ID, before hlc.Timestamp)
	// Erase stages the removal of all the rows of some groups.
	Erase(w kv.Writer, groups Span) error
}

// Applied is what came of a command.
type Applied struct {
	// State replaces the group's state, a few bytes that are stored in its record.
	State []byte
	// Result goes back to the proposer.
	Result []byte
	// Charged says that the command used up the turn that it took from the Gate.
	Charged bool
}
