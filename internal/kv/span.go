package kv

import (
	"bytes"
	"slices"
)

// span is the keys in [lower, upper).
type span struct{ lower, upper []byte }

// compare says whether the span is below a key, holds it, or is above it.
func (s span) compare(key []byte) int {
	switch {
	case bytes.Compare(s.lower, key) > 0:
		return 1
	case bytes.Compare(s.upper, key) <= 0:
		return -1
	}
	return 0
}

func (s span) contains(key []byte) bool { return s.compare(key) == 0 }

// disjoint merges the ranges that overlap, and sorts them.
func disjoint(ranges []span) (merged []span) {
	slices.SortFunc(ranges, func(a, b span) int { return bytes.Compare(a.lower, b.lower) })
	for _, r := range ranges {
		last := len(merged) - 1
		switch {
		case bytes.Compare(r.lower, r.upper) >= 0:
		case last < 0 || bytes.Compare(merged[last].upper, r.lower) < 0:
			merged = append(merged, r)
		case bytes.Compare(merged[last].upper, r.upper) < 0:
			merged[last].upper = r.upper
		}
	}
	return merged
}
