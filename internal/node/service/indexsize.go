package service

import (
	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/model/entity"
	"github.com/kindred-db/kindred/internal/model/index"
)

// maxCommitIndexBytes bounds the index entries of a commit that writes several entities. Every
// replica writes them while its other groups wait, and they can be a thousand times the request.
const maxCommitIndexBytes = 128 << 20

// fitIndexBound returns how many of the mutations, from the first, one commit may have.
// That is at least one: an entity within its own limits can always be written.
func fitIndexBound(mutations []entity.Mutation, declared []index.Definition) (fit int, err error) {
	size, writes := 0, 0
	for i := range mutations {
		m := &mutations[i]
		if m.Deletes() {
			continue
		}
		composite, err := index.CompositeBytes(m.Key, m.Properties(), declared)
		if err != nil {
			return 0, err
		}
		m.SetCompositeBytes(composite)
		size += m.IndexBytes()
		writes++
		if size > maxCommitIndexBytes && writes > 1 {
			return i, nil
		}
	}
	return len(mutations), nil
}

func checkIndexBound(mutations []entity.Mutation, declared []index.Definition) error {
	fit, err := fitIndexBound(mutations, declared)
	if err == nil && fit < len(mutations) {
		return dberr.Invalidf("The commit's index entries pass the limit of %d MiB at mutation %d of %d. Each entry repeats its entity's key. "+
			"Write fewer entities in a commit, or exclude properties from indexes.", maxCommitIndexBytes>>20, fit+1, len(mutations))
	}
	return err
}

// splitAtIndexBound divides mutations, in order, into commits that are within the bound.
func splitAtIndexBound(mutations []entity.Mutation, declared []index.Definition) (commits [][]entity.Mutation, err error) {
	for len(mutations) > 0 {
		fit, err := fitIndexBound(mutations, declared)
		if err != nil {
			return nil, err
		}
		commits, mutations = append(commits, mutations[:fit]), mutations[fit:]
	}
	return commits, nil
}
