package placement

import "fmt"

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

// Rules are all that a mode means. The engine beneath is the same.
type Rules struct {
	// MaxGroups caps the entity groups in a transaction. Zero is no cap.
	MaxGroups int
	// Ceiling says that the commit rate applies.
	Ceiling bool
	// PerEntity makes conflicts cover entities and query results, not whole groups.
	// It is what lets a transaction hold a query with no ancestor.
	PerEntity bool
	// Snapshots makes every strong read, a global query included, read one snapshot.
	Snapshots bool
}

// Rules returns the mode's rules.
func (m Mode) Rules() Rules {
	if m == Firestore {
		return Rules{PerEntity: true, Snapshots: true}
	}
	return Rules{MaxGroups: 25, Ceiling: true}
}
