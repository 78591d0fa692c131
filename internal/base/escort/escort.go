// Package escort marks a transaction's handle on its way through a proxy, so that the
// transaction can be rolled back after its node has died.
//
// That is safe only if no Commit can succeed. The proxy knows what it has sent, but
// not what the client has sent by another way. So:
//
//  1. The proxy that begins a transaction gives the client an Escorted handle.
//  2. That proxy takes the mark off the first Commit. Any other Commit keeps it,
//     and then needs the consent of one more group, which the handle names.
//  3. For a Rollback before any Commit, that proxy makes the handle Attested. Any
//     node can then have that group refuse its consent for good.
package escort

// Mark is a byte before a handle. No handle starts with one.
type Mark byte

// The marks.
const (
	None     Mark = 0
	Escorted Mark = 0xe1
	// Attested says that no Commit has been sent without a mark, and that none will be if this Rollback succeeds.
	Attested Mark = 0xe2
)

// On returns a marked copy of a plain handle.
func (m Mark) On(handle []byte) []byte { return append([]byte{byte(m)}, handle...) }

// Split returns a handle's mark, and the plain handle.
func Split(handle []byte) (Mark, []byte) {
	if len(handle) > 0 && (Mark(handle[0]) == Escorted || Mark(handle[0]) == Attested) {
		return Mark(handle[0]), handle[1:]
	}
	return None, handle
}
