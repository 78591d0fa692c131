package peer

import "fmt"

// Level names all that a cluster's nodes may send, propose and store. A release that adds to any of that has a higher one.
type Level uint32

// Levels are those at which a binary can run, both included.
type Levels struct {
	Min Level `json:"Min"`
	Max Level `json:"Max"`
}

// Has reports whether a level is among them.
func (l Levels) Has(level Level) bool { return l.Min <= level && level <= l.Max }

func (l Levels) String() string {
	if l.Min == l.Max {
		return fmt.Sprintf("level %d", l.Max)
	}
	return fmt.Sprintf("levels %d to %d", l.Min, l.Max)
}
