package seating

import (
	"strings"

	"github.com/cespare/xxhash/v2"
)

// Stretch is Width slots in a row from First, going round the clients' slots.
type Stretch struct{ First, Width int }

// Everywhere stands for all the slots.
var Everywhere = Stretch{}

// namespaceParts is how many zero bytes of a client's group ID end its project, database and namespace.
const namespaceParts = 3

func namespaceOf(id string) string {
	end := 0
	for range namespaceParts {
		end += strings.IndexByte(id[end:], 0) + 1
	}
	return id[:end]
}

// PerNamespace returns how many slots each namespace is confined to, or zero if none is.
func (l Layout) PerNamespace() int { return l[SystemSlot].PerNamespace }

// Confine sets PerNamespace in a new cluster's layout.
func (l Layout) Confine(perNamespace int) { l[SystemSlot].PerNamespace = perNamespace }

// StretchOf returns the slots of the namespace that a client's group ID, or the start of one, names.
func (l Layout) StretchOf(id string) Stretch {
	if l.PerNamespace() == 0 {
		return Everywhere
	}
	return Stretch{1 + int(xxhash.Sum64String(namespaceOf(id))%uint64(len(l)-1)), l.PerNamespace()}
}

// Along returns the slot that is n places from a stretch's first.
func (l Layout) Along(s Stretch, n int) int { return 1 + (s.First-1+n)%(len(l)-1) }
