package exportfile

import (
	"iter"
	"slices"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"
)

// Filter selects entities. An empty list selects all; "" is the default namespace.
type Filter struct {
	Kinds      []string `json:"Kinds"`
	Namespaces []string `json:"Namespaces"`
}

// Empty reports whether the filter has no names.
func (f Filter) Empty() bool { return len(f.Kinds)+len(f.Namespaces) == 0 }

// Matches reports whether the filter selects the entity with this key.
func (f Filter) Matches(key *pb.Key) bool {
	return selects(f.Kinds, kindOf(key)) && selects(f.Namespaces, key.GetPartitionId().GetNamespaceId())
}

func selects(list []string, name string) bool { return len(list) == 0 || slices.Contains(list, name) }

func kindOf(key *pb.Key) string {
	path := key.GetPath()
	if len(path) == 0 {
		return ""
	}
	return path[len(path)-1].GetKind()
}

// Sieve applies a filter, and remembers enough to tell a mistyped name in it.
type Sieve struct {
	filter Filter
	// Met has the first maxNames kinds and namespaces that came by, whether they matched or not.
	Met     Filter
	matched Filter
	passed  bool
}

const maxNames = 100

// NewSieve returns a sieve that has met nothing.
func NewSieve(f Filter) *Sieve { return &Sieve{filter: f} }

func note(names *[]string, name string, limit int) {
	if len(*names) < limit && !slices.Contains(*names, name) {
		*names = append(*names, name)
	}
}

// Pass reports whether the filter selects the entity with this key.
func (s *Sieve) Pass(key *pb.Key) bool {
	kind, namespace := kindOf(key), key.GetPartitionId().GetNamespaceId()
	note(&s.Met.Kinds, kind, maxNames)
	note(&s.Met.Namespaces, namespace, maxNames)
	if !s.filter.Matches(key) {
		return false
	}
	s.passed = true
	note(&s.matched.Kinds, kind, len(s.filter.Kinds))
	note(&s.matched.Namespaces, namespace, len(s.filter.Namespaces))
	return true
}

// skips reports whether the filter selects nothing of a set.
func (s *Sieve) skips(set set) bool {
	if set.byKind && set.entities > 0 {
		note(&s.Met.Kinds, set.kind, maxNames)
	}
	if set.byNamespace && set.entities > 0 {
		note(&s.Met.Namespaces, set.namespace, maxNames)
	}
	return !set.overlaps(s.filter)
}

// Apply yields the entities that pass, and any error.
func (s *Sieve) Apply(entities iter.Seq2[*pb.Entity, error]) iter.Seq2[*pb.Entity, error] {
	return func(yield func(*pb.Entity, error) bool) {
		for e, err := range entities {
			if (err != nil || s.Pass(e.GetKey())) && !yield(e, err) {
				return
			}
		}
	}
}

// Unmatched returns the filter's names for which no entity has passed.
func (s *Sieve) Unmatched() Filter {
	without := func(names, matched []string) []string {
		return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return slices.Contains(matched, name) })
	}
	return Filter{without(s.filter.Kinds, s.matched.Kinds), without(s.filter.Namespaces, s.matched.Namespaces)}
}

// Satisfied reports whether some entity has passed, and one for each of the filter's names.
func (s *Sieve) Satisfied() bool { return s.passed && s.Unmatched().Empty() }
