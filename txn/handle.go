package txn

import (
	"encoding/binary"
	"hash/crc32"

	"github.com/kindred-db/kindred/internal/base/escort"
	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/base/wire"
	"github.com/kindred-db/kindred/internal/model/entity"
	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/replica"
)

// Handle is what a client has of a transaction. It has all that another node
// needs to find the transaction's node, or to decide it if that node is gone.
type Handle struct {
	// Node began the transaction, and keeps its read set.
	Node     peer.NodeID
	ID       replica.CommitID
	ReadOnly bool
	// project is that of the request that brought the handle, whatever the handle's bytes say.
	project string
	// age is when the first attempt began.
	age hlc.Timestamp
	// rootID is the ID for the first mutation if that is of a new root.
	rootID int64
	// hasDeferred says that the lookup which began the transaction deferred some keys.
	hasDeferred bool
	// tag is what a proxy put on this copy of the handle.
	tag escort.Tag
}

const handleVersion = 1

// Encode returns the bytes that a client sees.
func (h Handle) Encode() []byte {
	b := append(make([]byte, 0, 64), handleVersion)
	b = wire.AppendUint(b, h.Node) // A proxy reads this far, with escort.Coordinator.
	b = h.ID.Append(b)
	b = wire.AppendBool(b, h.ReadOnly)
	b = wire.AppendUint(b, h.age)
	b = wire.AppendUint(b, h.rootID)
	if h.hasDeferred {
		b = wire.AppendBool(b, true)
	}
	return binary.BigEndian.AppendUint32(b, checksum(b, h.project))
}

// ParseHandle reads what Encode wrote, in a request for a project.
func ParseHandle(data []byte, project string) (Handle, error) {
	tag, data := escort.Split(data)
	end := len(data) - crc32.Size
	if end < 1 || data[0] != handleVersion || binary.BigEndian.Uint32(data[end:]) != checksum(data[:end], project) {
		return Handle{}, errBadHandle
	}
	r := wire.NewReader(data[1:end])
	h := Handle{project: project, tag: tag}
	h.Node = peer.NodeID(r.Uint())
	h.ID = replica.ReadCommitID(r)
	h.ReadOnly = r.Bool()
	h.age = hlc.Timestamp(r.Int())
	h.rootID = r.Int()
	h.hasDeferred = r.More() && r.Bool()
	if r.Done() != nil || (!h.ReadOnly && !entity.IsScattered(h.rootID)) {
		return Handle{}, errBadHandle
	}
	return h, nil
}

// checksum makes a handle invalid in other projects. Against a forger, who can
// mend it, it is the table of transactions that keeps projects apart.
func checksum(body []byte, project string) uint32 {
	return crc32.Update(crc32.ChecksumIEEE(body), crc32.IEEETable, []byte(project))
}

func (h Handle) name() name { return name{h.project, h.ID} }

func (h Handle) owner() replica.Owner { return replica.Owner{ID: h.ID, Age: h.age} }

// begunAt is the time by its node's clock at which the transaction began.
func (h Handle) begunAt() hlc.Timestamp { return h.ID.Expires.Add(-lifetime - resendTime) }

// consentGroup must be prepared too, by a Commit whose handle has a tag. See package escort.
func (h Handle) consentGroup() entity.Key {
	return decisionGroupIn(entity.Partition{Project: h.project}, h.ID)
}

// nameAnchor makes the first mutation's group known. That group is the anchor,
// so any node can find it from the handle and the mutations alone.
func (h Handle) nameAnchor(mutations []entity.Mutation) {
	if mutations[0].IncompleteRoot() {
		mutations[0] = mutations[0].WithID(h.rootID)
	}
}
