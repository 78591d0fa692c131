package indexer

import (
	"context"
	"slices"
	"strings"
	"sync"

	"github.com/kindred-db/kindred/internal/model/index"
	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/query"
)

// suggestions has the indexes that queries went without, up to as many as a cluster could declare.
type suggestions struct {
	mu           sync.RWMutex
	byKind       map[string][]index.Definition
	count, bytes int
}

func (s *suggestions) takes(d index.Definition) bool {
	return s.count < index.MaxDefinitions && s.bytes+d.Size() <= index.MaxDefinitionBytes && !slices.ContainsFunc(s.byKind[d.Kind], d.Equal)
}

// add reports whether d is new, and there was room for it.
func (s *suggestions) add(d index.Definition) bool {
	s.mu.RLock()
	takes := s.takes(d)
	s.mu.RUnlock()
	if !takes || d.Validate() != nil {
		return false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.takes(d) {
		return false
	}
	if s.byKind == nil {
		s.byKind = map[string][]index.Definition{}
	}
	s.byKind[d.Kind], s.count, s.bytes = append(s.byKind[d.Kind], d), s.count+1, s.bytes+d.Size()
	return true
}

// Query is a query or an aggregation.
type Query interface {
	MissingIndexes(declared []index.Definition) []index.Definition
	CheckDimension(declared []index.Definition) error
}

// Check notes the indexes that a query would lack on Google, and refuses it if the cluster requires them.
func (k *Keeper) Check(ctx context.Context, q Query) error {
	filePending := !k.fileApplied.Load()
	catalog := k.Cluster.Catalog()
	if err := q.CheckDimension(catalog.Indexes.Declared); err != nil {
		return err
	}
	missing := q.MissingIndexes(catalog.Indexes.Declared)
	if len(missing) > 0 && filePending {
		if !catalog.Settings.RequireIndexes {
			return nil // The file may have them.
		}
		if err := k.awaitFile(ctx); err != nil {
			return err
		}
		return k.Check(ctx, q)
	}
	for _, d := range missing {
		if k.wanted.add(d) && k.Suggested != nil {
			k.Suggested(d)
		}
	}
	if catalog.Settings.RequireIndexes {
		return query.MissingIndexError(missing)
	}
	return nil
}

var suggestionsCall = peer.Method[struct{}, []index.Definition]{Name: "indexes.suggestions", Lane: peer.Calls}

func (k *Keeper) serveSuggestions(context.Context, peer.NodeID, struct{}) (all []index.Definition, _ error) {
	k.wanted.mu.RLock()
	defer k.wanted.mu.RUnlock()
	for _, ofKind := range k.wanted.byKind {
		all = append(all, ofKind...)
	}
	return inOrder(all), nil
}

func inOrder(all []index.Definition) []index.Definition {
	slices.SortFunc(all, func(a, b index.Definition) int { return strings.Compare(a.YAML(), b.YAML()) })
	return slices.CompactFunc(all, index.Definition.Equal)
}

// Suggestions returns the undeclared indexes that queries have gone without, on every live node since it started.
func (k *Keeper) Suggestions(ctx context.Context) ([]index.Definition, error) {
	nodes, err := askAll(ctx, k, suggestionsCall)
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(inOrder(slices.Concat(nodes...)), func(d index.Definition) bool {
		_, declared := k.Cluster.Catalog().Indexes.Find(d)
		return declared
	}), nil
}
