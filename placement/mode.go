package placement

import (
	"fmt"

	"github.com/kindred-db/kindred/internal/base/dberr"
)

// Mode says which of Google's services a cluster behaves as.
type Mode uint8

// The modes.
const (
	Classic Mode = iota
	Firestore
)

var modeNames = [...]string{Classic: "classic", Firestore: "firestore"}

func (m Mode) String() string { return modeNames[m] }

// MarshalText implements encoding.TextMarshaler.
func (m Mode) MarshalText() ([]byte, error) { return []byte(m.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (m *Mode) UnmarshalText(text []byte) error {
	for mode, name := range modeNames {
		if name == string(text) {
			*m = Mode(mode)
			return nil
		}
	}
	return fmt.Errorf("the mode %q is neither classic nor firestore", text)
}

// Explain says, in a line for the log, what the mode means to an application.
func (m Mode) Explain() string {
	if m == Firestore {
		return "this cluster is in firestore mode: every query is strong, and entity groups have no limits"
	}
	return "this cluster is in classic mode: a query with no ancestor may be stale, and an entity group takes a limited rate of commits; " +
		"for strong queries and no such limit, run `kindred config --mode firestore`"
}

// ClassicHint is the detail "hint" of a refusal that only classic mode makes. The messages themselves are Google's.
const ClassicHint = "this is a rule of classic mode; Firestore mode has none such: kindred config --mode firestore"

// ClassicRefusal is the error for a request that only classic mode forbids.
func ClassicRefusal(message string) *dberr.Error {
	return &dberr.Error{Kind: dberr.Invalid, Message: message, Reason: "CLASSIC_MODE", Details: map[string]string{"hint": ClassicHint}}
}

// Rules are all that a mode and a concurrency mean. The engine beneath is the same.
type Rules struct {
	// MaxGroups caps the entity groups in a transaction. Zero is no cap.
	MaxGroups int
	// Ceiling says that the commit rate applies.
	Ceiling bool
	// PerEntity makes conflicts cover entities and query results, not whole groups.
	// It is what lets a transaction run a query with no ancestor.
	PerEntity bool
	// Snapshots makes every strong read, a global query included, read one snapshot.
	Snapshots bool
	// Locks makes a read in a read-write transaction hold off the writers of what it returned.
	Locks bool
}
