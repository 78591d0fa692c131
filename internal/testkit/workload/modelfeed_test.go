package workload_test

import (
	"context"
	"maps"
	"math/rand/v2"
	"slices"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"
	"google.golang.org/protobuf/proto"

	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/model/entity"
	"github.com/kindred-db/kindred/internal/model/feed"
)

const (
	feedSkips   flaw = "the feed skips commits"
	feedRepeats flaw = "a feed that resumes repeats a commit"
	feedTears   flaw = "the feed splits commits"
	feedMerges  flaw = "the feed merges commits"
	feedEchoes  flaw = "the feed has writes that change nothing"
)

// feed is the model's change feed. The state after n commits is that of time 2n+2.
func (m *model) feed(ctx context.Context, _ int, req feed.Request, take func(feed.Line) error) error {
	states := func() []state {
		defer m.enter()()
		return append([]state{nil}, m.states...)
	}
	send := func(at int, initial bool, changes []feed.Change) error {
		return take(feed.Line{Position: feed.Position{Point: feed.EndOf(hlc.Timestamp(at)), Initial: initial, Cluster: 1}, Changes: changes})
	}
	start, err := req.Start()
	n := int(start.At)/2 - 1
	all := states()
	if req.Since == "" {
		n = len(all) - 1
		err = send(2*n+2, true, m.changes(req, nil, all[n]))
	} else if m.flaw == feedRepeats {
		n = max(n-1, 0)
	}
	for ; err == nil && ctx.Err() == nil; err = send(2*n+2, false, nil) {
		for all := states(); n+1 < len(all); {
			before := all[n]
			n++
			if m.flaw == feedMerges {
				n = len(all) - 1
			}
			changes := m.changes(req, before, all[n])
			if m.flaw == feedSkips && rand.N(8) == 0 {
				continue
			}
			if m.flaw == feedTears && len(changes) > 1 {
				_ = send(2*n+1, false, changes[:1])
				changes = changes[1:]
			}
			if err := send(2*n+2, false, changes); err != nil {
				return err
			}
		}
	}
	if err == nil {
		err = ctx.Err()
	}
	return err
}

func (m *model) changes(req feed.Request, before, after state) (changes []feed.Change) {
	stored := func(e *pb.Entity) *entity.Stored {
		if e == nil {
			return nil
		}
		return &entity.Stored{Properties: must(entity.EncodeProperties(e.GetProperties()))}
	}
	both := state{}
	maps.Copy(both, before)
	maps.Copy(both, after)
	for name, e := range both {
		key := entity.EncodeKey(e.GetKey())
		if before[name] != after[name] && slices.Contains(req.Kinds, key.Kind()) && (m.flaw == feedEchoes || !proto.Equal(before[name], after[name])) {
			changes = append(changes, feed.Change{Point: feed.Point{Key: key}, Old: stored(before[name]), New: stored(after[name])})
		}
	}
	return changes
}
