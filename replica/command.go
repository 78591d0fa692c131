package replica

import (
	"fmt"
	"time"

	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/base/wire"
	"github.com/kindred-db/kindred/internal/model/entity"
	"github.com/kindred-db/kindred/internal/peer"
)

// CommitID tells the copies of one commit from other commits.
type CommitID struct {
	// Expires is how long groups remember the outcome. An entry stamped later is refused.
	Expires hlc.Timestamp `json:"Expires"`
	Nonce   uint64        `json:"Nonce"`
}

// Append appends the ID to a record.
func (id CommitID) Append(b []byte) []byte {
	b = wire.AppendUint(b, id.Expires)
	b = wire.AppendUint(b, id.Nonce)
	return b
}

// ReadCommitID reads what Append wrote.
func ReadCommitID(r *wire.Reader) CommitID {
	return CommitID{
		Expires: hlc.Timestamp(r.Int()),
		Nonce:   r.Uint(),
	}
}

// Op is what a command does. Its values are part of the stored format.
type Op uint8

// The operations. Each is safe to apply many times.
const (
	// OpCommit checks the reads and writes at once, for a commit to one group.
	OpCommit Op = iota + 1
	// OpPrepare checks the reads, takes a lock and stores the writes.
	OpPrepare
	// OpResolve ends a prepare: it commits at At, or aborts if At is zero.
	OpResolve
	// OpFence asks what came of a commit and, if nothing has, sees that nothing will.
	OpFence
	// OpTidy drops expired outcomes, as every command does, and those from before At.
	OpTidy
	// OpReserve keeps the IDs of Keys from being allocated.
	OpReserve
)

// Rate is a ceiling on one group's commits. The zero value is no ceiling.
type Rate struct {
	Interval time.Duration
	Burst    int
}

// Read is an entity's version as a transaction saw it, or zero for an absent entity.
type Read struct {
	Key     entity.Key
	Version int64
}

// Owner says whose a lock is.
type Owner struct {
	ID CommitID
	// Age orders rivals: the older may abort the younger.
	Age hlc.Timestamp
	// Anchor is the group whose prepare names all the others.
	Anchor      entity.Key
	Coordinator peer.NodeID
}

// OlderThan is a total order on commits.
func (o Owner) OlderThan(other Owner) bool {
	return o.Age < other.Age || (o.Age == other.Age && o.ID.Nonce < other.ID.Nonce)
}

// Append appends the owner to a record.
func (o Owner) Append(b []byte) []byte {
	b = o.ID.Append(b)
	b = wire.AppendUint(b, o.Age)
	b = wire.AppendBytes(b, o.Anchor)
	b = wire.AppendUint(b, o.Coordinator)
	return b
}

// ReadOwner reads what Append wrote.
func ReadOwner(r *wire.Reader) Owner {
	return Owner{
		ID:          ReadCommitID(r),
		Age:         hlc.Timestamp(r.Int()),
		Anchor:      entity.Key(r.Bytes()),
		Coordinator: peer.NodeID(r.Uint()),
	}
}

// Command is an entry's content. It carries every setting that applying it needs.
type Command struct {
	Op Op
	// Owner has only its ID set, except in a prepare.
	Owner
	// ResolvedBelow is a time below which every resolved transaction is resolved in all its groups.
	ResolvedBelow hlc.Timestamp
	// At is a resolve's commit time. In a prepare, it stands in for the entry's stamp.
	At hlc.Timestamp

	Mutations   []entity.Mutation
	RequestTime hlc.Timestamp
	Rate        Rate
	// PerEntity makes conflicts and locks cover the entities named, not the whole group.
	PerEntity bool
	// ReadAt, if set, is when the whole group was read.
	ReadAt hlc.Timestamp
	Reads  []Read
	// Keys are the other groups in an anchor's prepare, or the keys to reserve.
	Keys []entity.Key
	// Note is kept with the outcome, for whoever asks after it.
	Note []byte

	// version1 marks a command that the first release logged. Its refusal is stored as text.
	version1 bool
}

// A command's first byte has its Op in the low bits, and its version above them.
//
// Replicas apply one entry at different times, and so with different releases. They
// stay equal only if a command does for ever what it first did, so any change to
// its effect, or to the bytes of its outcome, is a new version.
const (
	opMask = 0x0f

	commandVersion1 = 0x00
	commandVersion2 = 0x10
)

// Encode returns the command as it stands in the log.
func (c *Command) Encode() []byte {
	size := 96
	for i := range c.Mutations {
		size += c.Mutations[i].Size()
	}
	version := Op(commandVersion2)
	if c.version1 {
		version = commandVersion1
	}
	owner := c.Owner
	b := make([]byte, 0, size)
	b = wire.AppendUint(b, version|c.Op)
	b = owner.Append(b)
	b = wire.AppendUint(b, c.ResolvedBelow)
	b = wire.AppendUint(b, c.At)
	b = wire.AppendUint(b, c.RequestTime)
	b = wire.AppendUint(b, c.Rate.Interval)
	b = wire.AppendUint(b, c.Rate.Burst)
	b = wire.AppendBool(b, c.PerEntity)
	b = wire.AppendUint(b, c.ReadAt)
	b = wire.AppendUint(b, len(c.Mutations))
	for i := range c.Mutations {
		b = c.Mutations[i].Append(b)
	}
	b = wire.AppendUint(b, len(c.Reads))
	for _, read := range c.Reads {
		b = wire.AppendBytes(b, read.Key)
		b = wire.AppendUint(b, read.Version)
	}
	b = appendKeys(b, c.Keys)
	b = wire.AppendBytes(b, c.Note)
	return b
}

func decodeCommand(data []byte) (Command, error) {
	r := wire.NewReader(data)
	first := r.Uint()
	version := first &^ opMask
	c := Command{Op: Op(first & opMask), version1: version == commandVersion1}
	if c.Op < OpCommit || c.Op > OpReserve || version > commandVersion2 {
		return c, fmt.Errorf("command %d is unknown to this version of Kindred; upgrade this node", first)
	}
	c.Owner = ReadOwner(r)
	c.ResolvedBelow = hlc.Timestamp(r.Int())
	c.At = hlc.Timestamp(r.Int())
	c.RequestTime = hlc.Timestamp(r.Int())
	c.Rate.Interval = time.Duration(r.Int())
	c.Rate.Burst = int(r.Uint())
	c.PerEntity = r.Bool()
	c.ReadAt = hlc.Timestamp(r.Int())
	c.Mutations = make([]entity.Mutation, r.Count())
	for i := range c.Mutations {
		c.Mutations[i] = entity.ReadMutation(r)
	}
	c.Reads = make([]Read, r.Count())
	for i := range c.Reads {
		c.Reads[i].Key = entity.Key(r.Bytes())
		c.Reads[i].Version = r.Int()
	}
	c.Keys = readKeys(r)
	c.Note = r.Bytes()
	if err := r.Done(); err != nil {
		return c, fmt.Errorf("command %d is damaged, or from a newer version of Kindred: %w", first, err)
	}
	return c, nil
}

func appendKeys(b []byte, keys []entity.Key) []byte {
	b = wire.AppendUint(b, len(keys))
	for _, key := range keys {
		b = wire.AppendBytes(b, key)
	}
	return b
}

func readKeys(r *wire.Reader) []entity.Key {
	keys := make([]entity.Key, r.Count())
	for i := range keys {
		keys[i] = entity.Key(r.Bytes())
	}
	return keys
}
