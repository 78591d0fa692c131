// Package bulk moves entities into and out of a cluster as streams, in bounded
// memory. It runs in a command, through a Remote, or in a node, on its service.
package bulk

import (
	"context"
	"maps"
	"slices"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"

	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/opsapi"
)

// Destination takes batches of entities.
type Destination interface {
	Load(ctx context.Context, batch *pb.CommitRequest) error
}

// Cluster is met by a *service.Service, which says what the methods mean, and by a *Remote.
type Cluster interface {
	Destination
	Snapshot(ctx context.Context, sel opsapi.Selection) (opsapi.Snapshot, error)
	PinHistory(ctx context.Context, project string, at hlc.Timestamp) error
	Scan(ctx context.Context, scan opsapi.Scan) (opsapi.Page, error)
}

// Counts says how many entities there were of each kind, or project.
type Counts map[string]int64

// Total adds them up.
func (c Counts) Total() (total int64) {
	for _, n := range c {
		total += n
	}
	return total
}

// Names lists what was counted, in order.
func (c Counts) Names() []string { return slices.Sorted(maps.Keys(c)) }
