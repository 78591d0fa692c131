package sweep

import (
	"context"
	"slices"
	"time"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/base/sched"
	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/placement"
	"github.com/kindred-db/kindred/replica"
	"github.com/kindred-db/kindred/txn"
)

// permitTime is how long a permit lasts, and so how long it takes to withdraw an order.
const permitTime = 3 * time.Second

// permit lets a node act on a catalog's orders for a short while.
type permit struct {
	catalog *placement.Catalog
	// deadline was fixed before a majority of the members said that they knew of no later catalog.
	deadline hlc.Timestamp
	// walls are their times of day.
	walls []hlc.Timestamp
}

// witness is one member's answer.
type witness struct {
	Catalog uint64        `json:"Catalog"`
	Wall    hlc.Timestamp `json:"Wall"`
}

var witnessCall = peer.Method[struct{}, witness]{Name: "sweep.witness", Lane: peer.Calls}

var errNoMajority = dberr.New(dberr.Unavailable, "this node cannot reach a majority of the members; try another node")

type permits struct{ Config }

func newPermits(c Config) *permits {
	witnessCall.Serve(c.Endpoint, func(context.Context, peer.NodeID, struct{}) (witness, error) {
		return witness{c.Member.Catalog().Version, hlc.FromTime(c.Sched.Wall())}, nil
	})
	return &permits{c}
}

// witnesses asks the live members, and returns the answers of a majority or more.
func (p *permits) witnesses(ctx context.Context, catalog *placement.Catalog) ([]witness, error) {
	ctx, cancel := p.Sched.WithTimeout(ctx, permitTime/3)
	defer cancel()
	live := p.Endpoint.Live(catalog.NodeIDs())
	all := make([]witness, len(live))
	_ = sched.Parallel(p.Sched, len(live), func(i int) (err error) { // Those that fail are left out.
		all[i], err = witnessCall.Call(ctx, p.Endpoint, live[i], struct{}{})
		return err
	})
	if all = slices.DeleteFunc(all, func(w witness) bool { return w.Catalog == 0 }); len(all) < majorityOf(len(catalog.Nodes)) {
		return nil, errNoMajority
	}
	return all, nil
}

func majorityOf(members int) int { return members/2 + 1 }

// take returns a permit for the latest catalog.
func (p *permits) take(ctx context.Context) (permit, error) {
	for {
		granted := permit{catalog: p.Member.Catalog(), deadline: p.Clock.Now().Add(permitTime)}
		all, err := p.witnesses(ctx, granted.catalog)
		if err != nil {
			return permit{}, err
		}
		latest := granted.catalog.Version
		for _, w := range all {
			latest, granted.walls = max(latest, w.Catalog), append(granted.walls, w.Wall)
		}
		if latest == granted.catalog.Version {
			return granted, nil
		}
		if err := p.Member.Await(ctx, latest); err != nil {
			return permit{}, err
		}
	}
}

// delete carries out one batch under a permit.
func (p *permits) delete(ctx context.Context, under permit, versions []replica.Read) ([]txn.Swept, error) {
	ctx, cancel := p.Sched.WithTimeout(ctx, permitTime)
	defer cancel()
	return p.Service.Sweep(ctx, versions, under.deadline)
}

// outlast returns once nothing more can be deleted under a catalog older than the one given.
// Any permit for such a one was granted by a node that has since taken this one, and has passed on its clock.
func (p *permits) outlast(ctx context.Context, catalog *placement.Catalog) error {
	if err := p.Member.Spread(ctx, catalog); err != nil {
		return err
	}
	all, err := p.witnesses(ctx, catalog)
	if err != nil {
		return err
	}
	if len(slices.DeleteFunc(all, func(w witness) bool { return w.Catalog < catalog.Version })) < majorityOf(len(catalog.Nodes)) {
		return errNoMajority
	}
	for deadline := p.Clock.Now().Add(permitTime); p.Clock.Now() <= deadline; {
		if err := sched.Sleep(ctx, p.Sched, deadline.Sub(p.Clock.Now())+time.Millisecond); err != nil {
			return err
		}
	}
	// A delete that was stamped in time may still be on its way.
	return p.Service.AwaitEarlierCommits(ctx)
}

const (
	// wallTolerance is how far apart the clocks of a majority may be.
	wallTolerance = 5 * time.Second
	// wallMargin covers the error that all the clocks may share.
	wallMargin = time.Second
)

// agreedTime returns a time of day that a majority of the members have passed, if the clocks of a majority agree.
// The hybrid clock would not do: it follows the fastest node, and never comes back.
func agreedTime(walls []hlc.Timestamp, members int) (now hlc.Timestamp, agreed bool) {
	sorted, needed := slices.Sorted(slices.Values(walls)), majorityOf(members)
	for first := len(sorted) - needed; first >= 0; first-- {
		if sorted[first+needed-1].Sub(sorted[first]) <= wallTolerance {
			return sorted[first].Add(-wallMargin), true
		}
	}
	return 0, false
}
