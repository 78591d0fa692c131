// Package escort tags a transaction's handle on its way through a proxy, so that the
// transaction can be rolled back after its node has died.
//
// That is safe only if no Commit can succeed. The proxy knows what it has sent, but
// not what the client has sent by another way. So:
//
//  1. The proxy that begins a transaction gives the client an Escorted handle.
//  2. That proxy takes the tag off the first Commit. Any other Commit keeps it,
//     and then needs the consent of one more group, which the handle names.
//  3. For a Rollback before any Commit, that proxy makes the handle Attested. Any
//     node can then have that group refuse its consent for good.
package escort

import "encoding/binary"

// Tag is a byte before a handle. No handle starts with one.
type Tag byte

// The tags.
const (
	None     Tag = 0
	Escorted Tag = 0xe1
	// Attested says that no Commit has been sent without a tag, and that none will be if this Rollback succeeds.
	Attested Tag = 0xe2
)

// On returns a tagged copy of a plain handle.
func (m Tag) On(handle []byte) []byte { return append([]byte{byte(m)}, handle...) }

// Split returns a handle's tag, and the plain handle.
func Split(handle []byte) (Tag, []byte) {
	if len(handle) > 0 && (Tag(handle[0]) == Escorted || Tag(handle[0]) == Attested) {
		return Tag(handle[0]), handle[1:]
	}
	return None, handle
}

// Coordinator returns the ID of the node that began a transaction, which follows the first byte of its plain handle.
func Coordinator(handle []byte) (node uint64, found bool) {
	_, plain := Split(handle)
	if len(plain) == 0 {
		return 0, false
	}
	node, size := binary.Uvarint(plain[1:])
	return node, size > 0
}
