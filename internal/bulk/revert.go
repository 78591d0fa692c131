package bulk

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/model/feed"
	"github.com/kindred-db/kindred/internal/opsapi"
)

// Revert puts entities back as they were at a time. It undoes what was written before it began, and nothing later.
type Revert struct {
	// Done counts the entities of the pass that is under way. Any goroutine may read it.
	Done atomic.Int64

	cluster *Remote
	request opsapi.Revert
}

// BeginRevert checks a time and a filter, whose project may be empty for all. It changes nothing.
func (r *Remote) BeginRevert(ctx context.Context, filter feed.Filter, to time.Time) (*Revert, error) {
	request := opsapi.Revert{Filter: filter, To: hlc.FromTime(to)}
	if _, err := postJSON(ctx, r, within(filter.Project, opsapi.CheckRevertPath), request); err != nil {
		return nil, err
	}
	now, err := r.Snapshot(ctx, opsapi.Selection{Project: filter.Project})
	request.From = max(now.At, request.To)
	return &Revert{cluster: r, request: request}, err
}

// To returns the time that it goes back to.
func (r *Revert) To() time.Time { return r.request.To.Time().UTC() }

// From returns the time at which it began. A revert to that time undoes this one.
func (r *Revert) From() time.Time { return r.request.From.Time().UTC() }

// Plan visits what Apply would do.
func (r *Revert) Plan(ctx context.Context, visit func(opsapi.RevertStep) error) (Tallies, error) {
	return r.pass(ctx, opsapi.PlanRevertPath, visit)
}

// Apply puts the entities back, and visits what it has done.
func (r *Revert) Apply(ctx context.Context, visit func(opsapi.RevertStep) error) (Tallies, error) {
	_ = r.cluster.PinHistory(ctx, r.request.Project, r.request.To) // With it, one that is interrupted has an hour to be run again.
	return r.pass(ctx, opsapi.RevertPath, visit)
}

func (r *Revert) pass(ctx context.Context, path string, visit func(opsapi.RevertStep) error) (Tallies, error) {
	ctx, cancel := context.WithCancel(ctx)
	var pinning sync.WaitGroup
	defer pinning.Wait()
	defer cancel()
	pinning.Go(func() { keepPinned(ctx, r.cluster, r.request.Project, r.request.To) })

	r.Done.Store(0)
	request, byPlace := r.request, map[Place]*Tally{}
	for {
		var page opsapi.RevertPage
		if err := postForPage(ctx, r.cluster, within(request.Project, path), request, page.ReadWire); err != nil {
			return nil, err
		}
		for _, step := range page.Steps {
			if !step.Key.WellFormed() {
				return nil, fmt.Errorf("the node has named a malformed key, %q", string(step.Key))
			}
			if err := visit(step); err != nil {
				return nil, err
			}
			p := step.Key.Partition()
			place := Place{p.Project, p.Database, p.Namespace, step.Key.Kind()}
			if byPlace[place] == nil {
				byPlace[place] = &Tally{Place: place}
			}
			byPlace[place].add(step.Action)
		}
		r.Done.Add(int64(len(page.Steps)))
		request.After = page.Next
		if len(page.Next) == 0 {
			return slices.SortedFunc(maps.Values(byPlace), func(a, b *Tally) int { return a.compare(b.Place) }), nil
		}
	}
}

// Place is a kind in a partition.
type Place struct {
	Project   string `json:"Project"`
	Database  string `json:"Database"`
	Namespace string `json:"Namespace"`
	Kind      string `json:"Kind"`
}

func (p Place) compare(q Place) int {
	return cmp.Or(cmp.Compare(p.Project, q.Project), cmp.Compare(p.Database, q.Database), cmp.Compare(p.Namespace, q.Namespace), cmp.Compare(p.Kind, q.Kind))
}

// Actions counts entities by what a revert does to them.
type Actions struct {
	Create int64 `json:"Create"`
	Change int64 `json:"Change"`
	Delete int64 `json:"Delete"`
	Spare  int64 `json:"Spare"`
}

func (a *Actions) add(action opsapi.RevertAction) {
	*[...]*int64{opsapi.Create: &a.Create, opsapi.Change: &a.Change, opsapi.Delete: &a.Delete, opsapi.Spare: &a.Spare}[action]++
}

// Written counts the entities that are not spared.
func (a Actions) Written() int64 { return a.Create + a.Change + a.Delete }

// Tally is the actions in one place.
type Tally struct {
	Place
	Actions
}

// Tallies are in order of place.
type Tallies []*Tally

// Total adds them up.
func (t Tallies) Total() (sum Actions) {
	for _, a := range t {
		sum = Actions{sum.Create + a.Create, sum.Change + a.Change, sum.Delete + a.Delete, sum.Spare + a.Spare}
	}
	return sum
}
