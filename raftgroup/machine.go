package raftgroup

import (
	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/kv"
)

// StateMachine is what the groups replicate. All but Export run on the loop,
// and see in the store everything that was staged for the group before.
type StateMachine interface {
	// Apply stages the effect of a committed command. The effect may depend only
	// on the arguments and the group's replicated rows. An error stops the node.
	Apply(w kv.Writer, group ID, state []byte, stamp hlc.Timestamp, command []byte) (Applied, error)
	// Flushing may stage last rows in a batch that is about to be committed.
	Flushing(w kv.Writer)
	// Flushed says that all that was staged is now visible in the store.
	Flushed()
	// Export returns about limit bytes of a group's rows from a cursor, which is
	// nil at first. The next cursor is nil after the last chunk.
	Export(r kv.Reader, group ID, cursor []byte, limit int) (chunk, next []byte, err error)
	// Import makes the part of a group that a chunk covers equal to the chunk.
	// It does a bounded amount of work, and is called again until it is done.
	Import(w kv.Writer, group ID, chunk []byte) (done bool, err error)
	// Replace is Import for a group that no client reads here. held has the rows
	// that are stored, or is nil if there are none. A nil chunk erases the group.
	Replace(w kv.Writer, held kv.Reader, group ID, chunk []byte) (done bool, err error)
	// Salvaged says that every row has come through Replace, and so has no history.
	Salvaged(w kv.Writer)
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
