package opsapi

import (
	"context"
	"slices"
	"time"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/base/sched"
	"github.com/kindred-db/kindred/internal/model/index"
)

// IndexState is what has become of an index on the live nodes.
type IndexState string

// The states, named as in Google's admin API.
const (
	// IndexCreating means that some node answers without the index, for now.
	IndexCreating IndexState = "CREATING"
	// IndexReady means that every node uses the index.
	IndexReady IndexState = "READY"
	// IndexFailed means that an entity would have too many rows in the index.
	IndexFailed IndexState = "ERROR"
)

// IndexStatus describes a declared index.
type IndexStatus struct {
	index.Definition
	State IndexState `json:"State"`
	// Walked is the number of entities that the slowest node's build has passed.
	Walked int64 `json:"Walked"`
	// Problem says why the index has failed.
	Problem string `json:"Problem,omitempty"`
}

// PollIndexes lists indexes until none of them is being built.
func PollIndexes(ctx context.Context, s sched.Scheduler, list func(context.Context) ([]IndexStatus, error)) ([]IndexStatus, error) {
	for pause := time.Millisecond; ; pause = min(2*pause, 250*time.Millisecond) {
		all, err := list(ctx)
		if err != nil || !slices.ContainsFunc(all, func(s IndexStatus) bool { return s.State == IndexCreating }) {
			return all, err
		}
		if err := sched.Sleep(ctx, s, pause); err != nil {
			return nil, err
		}
	}
}

// IndexFailure returns the problem of the first index that has one, or nil.
func IndexFailure(all []IndexStatus) error {
	for _, s := range all {
		if s.State == IndexFailed {
			return dberr.New(dberr.Precondition, "%s", s.Problem)
		}
	}
	return nil
}
