package seating

import (
	"slices"
	"strings"

	"github.com/kindred-db/kindred/internal/kv"
)

// GroupID names a group.
type GroupID string

// IsSystem reports whether the group is one of the cluster's own, whose IDs start with a zero byte.
func (id GroupID) IsSystem() bool { return id == "" || id[0] == 0 }

// Span is the groups whose IDs start with it, less the cluster's own.
type Span string

// Has reports whether a group is in the span.
func (s Span) Has(group GroupID) bool {
	return !group.IsSystem() && strings.HasPrefix(string(group), string(s))
}

// Bounds returns the range of the keys that are head and then an ID in the span.
func (s Span) Bounds(head []byte) (lower, upper []byte) {
	lower = slices.Concat(head, []byte(s))
	if s == "" {
		return append(lower, 1), kv.PrefixEnd(head)
	}
	return lower, kv.PrefixEnd(lower)
}
