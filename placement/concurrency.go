package placement

import (
	"fmt"
	"slices"
)

// Concurrency says what becomes of transactions that contend for an entity.
type Concurrency uint8

const (
	// Optimistic lets the first to commit win. It is what a catalog or a backup means that names neither.
	Optimistic Concurrency = iota
	// Pessimistic makes a transaction lock what it reads, so that writers wait. Only Firestore mode has it.
	Pessimistic
)

var concurrencyNames = []string{Optimistic: "optimistic", Pessimistic: "pessimistic"}

func (c Concurrency) String() string { return concurrencyNames[c] }

// MarshalText implements encoding.TextMarshaler.
func (c Concurrency) MarshalText() ([]byte, error) { return []byte(c.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (c *Concurrency) UnmarshalText(text []byte) error {
	i := slices.Index(concurrencyNames, string(text))
	if i < 0 {
		return fmt.Errorf("the concurrency %q is neither pessimistic nor optimistic", text)
	}
	*c = Concurrency(i)
	return nil
}

// InMode returns the settings after a switch to a mode. Unless a concurrency is chosen,
// a new mode brings Google's default for it, and the same mode keeps the one that it has.
func (s Settings) InMode(mode Mode, chosen *Concurrency) Settings {
	switch {
	case chosen != nil:
		s.Concurrency = *chosen
	case mode == Classic:
		s.Concurrency = Optimistic
	case mode != s.Mode:
		s.Concurrency = Pessimistic
	}
	s.Mode = mode
	return s
}
