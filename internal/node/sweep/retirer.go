package sweep

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/base/sched"
	"github.com/kindred-db/kindred/internal/base/wire"
	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/placement"
	"github.com/kindred-db/kindred/raftgroup"
	"github.com/kindred-db/kindred/replica"
)

// retirementTime is how long a seat waits for a decision before it calls the attempt off. Writes to its groups wait too.
const retirementTime = 2 * time.Second

// offer asks a node to retire some groups, and is also its answer.
type offer struct {
	vacancy replica.Vacancy
	lists   []raftgroup.Retirement
}

// AppendWire implements peer.Binary.
func (o *offer) AppendWire(b []byte) []byte {
	b = wire.AppendUint(b, o.vacancy.Floor)
	b = wire.AppendUint(b, o.vacancy.ResolvedBelow)
	for i := range o.lists {
		b = o.lists[i].AppendWire(b)
	}
	return b
}

// ReadWire implements peer.Binary.
func (o *offer) ReadWire(r *wire.Reader) {
	o.vacancy.Floor = hlc.Timestamp(r.Int())
	o.vacancy.ResolvedBelow = hlc.Timestamp(r.Int())
	for r.More() {
		var list raftgroup.Retirement
		list.ReadWire(r)
		o.lists = append(o.lists, list)
	}
}

var retireCall = peer.Method[offer, offer]{Name: "sweep.retire", Lane: peer.Bulk}

// retirer is both ends of the agreement on which groups are retired.
type retirer struct {
	Config
	tasks *sched.Tasks
}

func startRetirer(c Config, tasks *sched.Tasks) *retirer {
	r := &retirer{c, tasks}
	retireCall.Serve(c.Endpoint, r.serveRetire)
	tasks.Go(func(ctx context.Context) {
		if lists, err := c.Host.Retired(ctx); err == nil && len(lists) > 0 {
			r.callOffIfUndecided(ctx, lists)
		}
	})
	return r
}

func (r *retirer) serveRetire(ctx context.Context, _ peer.NodeID, o offer) (offer, error) {
	r.tasks.Go(func(ctx context.Context) { r.callOffIfUndecided(ctx, o.lists) })
	taken, err := r.Host.Retire(ctx, o.lists, o.vacancy.Holds)
	return offer{lists: taken}, err
}

// callOffIfUndecided ends the lists' epochs, unless their attempt does so in time. Its node may have died.
func (r *retirer) callOffIfUndecided(ctx context.Context, lists []raftgroup.Retirement) {
	for pause := retirementTime + 8*r.Endpoint.RoundTrip(); sched.Sleep(ctx, r.Sched, pause) == nil; pause = retirementTime / 4 {
		layout := r.Member.Catalog().Slots
		if !slices.ContainsFunc(lists, func(l raftgroup.Retirement) bool { return layout[l.Slot].Epoch <= l.Epoch }) {
			return
		}
		_, _ = r.end(ctx, lists, func(int) bool { return false }, 0) // The next turn sees whether it worked.
	}
}

func (r *retirer) end(ctx context.Context, lists []raftgroup.Retirement, agreed func(slot int) bool, floor hlc.Timestamp) (*placement.Catalog, error) {
	ctx, cancel := r.Sched.WithTimeout(ctx, retirementTime+8*r.Endpoint.RoundTrip())
	defer cancel()
	return r.Member.Update(ctx, func(c *placement.Catalog) error { return c.EndRetirements(lists, agreed, floor, r.Clock.Now()) })
}

// agree returns, by slot, the groups that every seat has durably retired, with no others.
// Each seat takes what it can of an offer, and is then offered what they all took.
func (r *retirer) agree(ctx context.Context, layout raftgroup.Layout, vacancy replica.Vacancy, lists []raftgroup.Retirement) map[int][]raftgroup.ID {
	ctx, cancel := r.Sched.WithTimeout(ctx, retirementTime/2+4*r.Endpoint.RoundTrip())
	defer cancel()
	agreed := map[int][]raftgroup.ID{}
	for range 2 {
		taken := r.offerToSeats(ctx, layout, vacancy, lists)
		var disputed []raftgroup.Retirement
		for _, list := range lists {
			switch common, same := inCommon(taken[list.Slot], len(layout[list.Slot].Seats)); {
			case same:
				agreed[list.Slot] = common
			case len(common) > 0:
				list.Groups = common
				disputed = append(disputed, list)
			}
		}
		lists = disputed
	}
	return agreed
}

// offerToSeats returns, by slot, what each seat that answered has taken.
func (r *retirer) offerToSeats(ctx context.Context, layout raftgroup.Layout, vacancy replica.Vacancy, lists []raftgroup.Retirement) map[int][][]raftgroup.ID {
	byNode := map[peer.NodeID][]raftgroup.Retirement{}
	for _, list := range lists {
		for _, node := range layout[list.Slot].Seats {
			byNode[node] = append(byNode[node], list)
		}
	}
	nodes := slices.Sorted(maps.Keys(byNode))
	answers := make([]offer, len(nodes))
	_ = sched.Parallel(r.Sched, len(nodes), func(i int) (err error) { // A slot with a seat that fails is not agreed.
		answers[i], err = retireCall.Call(ctx, r.Endpoint, nodes[i], offer{vacancy, byNode[nodes[i]]})
		return err
	})
	taken := map[int][][]raftgroup.ID{}
	for _, answer := range answers {
		for _, list := range answer.lists {
			taken[list.Slot] = append(taken[list.Slot], list.Groups)
		}
	}
	return taken
}

// inCommon returns the groups that all of some seats have taken, and whether none has taken more.
func inCommon(taken [][]raftgroup.ID, seats int) (common []raftgroup.ID, same bool) {
	if len(taken) < seats {
		return nil, false
	}
	takers := map[raftgroup.ID]int{}
	for _, groups := range taken {
		for _, id := range groups {
			takers[id]++
		}
	}
	common = slices.DeleteFunc(slices.Clone(taken[0]), func(id raftgroup.ID) bool { return takers[id] < seats })
	return common, len(common) == len(takers)
}
