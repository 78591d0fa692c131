package placement

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/base/sched"
	"github.com/kindred-db/kindred/internal/kv"
	"github.com/kindred-db/kindred/internal/peer"
)

var fetchCall = peer.Method[struct{}, *Catalog]{Name: "catalog.fetch", Lane: peer.Calls, Open: true}

// callTime bounds one call about the catalog.
const callTime = 2 * time.Second

// Config is what a Cluster stands on.
type Config struct {
	Engine   kv.Engine
	Endpoint *peer.Endpoint
	Sched    sched.Scheduler
	Log      *slog.Logger
	// Slots, SlotsPerNamespace and Settings seed a cluster that this node founds.
	Slots, SlotsPerNamespace int
	Settings                 Settings
	// DeadAfter is how long a node may be down before its seats are rebuilt elsewhere.
	DeadAfter time.Duration
	// Listen is how long a founder waits to be greeted by a living cluster before it makes one.
	Listen time.Duration
	// Open builds the rest of the node from its first catalog, once that is on disk and before peers hear of it.
	Open func(*LocalCatalog) (*Member, error)
	// Adopted is told of each later catalog, in order, once it is on disk and before peers hear of it.
	Adopted func(ctx context.Context, c *Catalog) error
	// Fail is told of an error after which the node must stop.
	Fail func(error)
}

// env is what every part of this package works through.
type env struct {
	endpoint *peer.Endpoint
	sched    sched.Scheduler
	log      *slog.Logger
}

// Cluster finds a node its cluster, and then keeps its copy of the catalog up to date. It
// alone exists before there is a catalog. Whatever needs one is built from it, by Config.Open.
type Cluster struct {
	env
	config Config
	tasks  *sched.Tasks
	offers *offers
	// member is nil until the first catalog is in force.
	member   atomic.Pointer[Member]
	adopted  sched.Cond
	began    time.Duration
	newcomer atomic.Bool
	// obstacle is what last kept this node from founding or joining a cluster.
	obstacle atomic.Pointer[error]
	steward  *steward
}

// New returns a cluster that starts from the stored catalog, if any. Call it before the endpoint starts.
func New(c Config, stored *Catalog) *Cluster {
	cl := &Cluster{env: env{c.Endpoint, c.Sched, c.Log}, config: c, tasks: sched.NewTasks(c.Sched), began: c.Sched.Now()}
	cl.offers = &offers{self: c.Endpoint.ID(), wake: c.Sched.NewSignal(), best: stored}
	cl.steward = &steward{env: cl.env, deadAfter: c.DeadAfter, heardAt: map[peer.NodeID]time.Duration{}}
	c.Endpoint.OnChange(cl.offers.wake.Notify)
	fetchCall.Serve(c.Endpoint, func(context.Context, peer.NodeID, struct{}) (*Catalog, error) { return cl.Catalog(), nil })
	surveyCall.Serve(c.Endpoint, cl.steward.serveSurvey)
	pledgeCall.Serve(c.Endpoint, cl.pledge)
	foundedCall.Serve(c.Endpoint, cl.founded)
	joinCall.Serve(c.Endpoint, cl.admit)
	levelsCall.Serve(c.Endpoint, cl.serveLevels)
	bindCall.Serve(c.Endpoint, cl.serveBind)
	return cl
}

// Start adopts the stored catalog that New was given, or else sets about founding or joining a cluster.
// One that has been offered since is left to the watcher, which syncs it first.
func (cl *Cluster) Start(stored *Catalog) error {
	if stored != nil {
		if err := cl.checkStanding(stored); err != nil {
			return err
		}
	}
	if err := errors.Join(cl.beginRun(), cl.recallArrival()); err != nil {
		return err
	}
	if stored != nil {
		if err := cl.adopt(context.Background(), stored); err != nil {
			return err
		}
	}
	cl.tasks.Go(cl.watch)
	cl.tasks.Go(cl.seek)
	cl.tasks.Go(cl.outgrowNewcomer)
	cl.everyAsMember(stewardInterval, cl.steward.step)
	cl.tasks.Every(time.Second, cl.keepLineages())
	cl.everyAsMember(time.Second, cl.watchCompany())
	cl.everyAsMember(time.Second, cl.askAround)
	return nil
}

// Stop waits for the cluster's tasks to end.
func (cl *Cluster) Stop() { cl.tasks.Stop() }

// everyAsMember runs a step of upkeep, in those periods in which the node has a cluster.
func (cl *Cluster) everyAsMember(period time.Duration, step func(context.Context, *Member)) {
	cl.tasks.Every(period, func(ctx context.Context) {
		if m := cl.member.Load(); m != nil {
			step(ctx, m)
		}
	})
}

// Member returns the node's membership, or an error while it has no cluster.
func (cl *Cluster) Member() (*Member, error) {
	if m := cl.member.Load(); m != nil {
		return m, nil
	}
	return nil, dberr.New(dberr.Unavailable, "this node has no cluster yet")
}

// Catalog returns the catalog in force here, or nil while the node has no cluster.
func (cl *Cluster) Catalog() *Catalog {
	if m := cl.member.Load(); m != nil {
		return m.Catalog()
	}
	return nil
}

// Await returns once a catalog of at least this version is in force here.
func (cl *Cluster) Await(ctx context.Context, version uint64) error {
	return cl.adopted.Wait(ctx, cl.sched, sched.Forever, func() bool {
		current := cl.Catalog()
		return current != nil && current.Version >= version
	})
}

// Update is Member.Update, for callers that may come before the node has a cluster.
func (cl *Cluster) Update(ctx context.Context, change func(*Catalog) error) (*Catalog, error) {
	m, err := cl.Member()
	if err != nil {
		return nil, err
	}
	return m.Update(ctx, change)
}

// Latest returns the catalog with every change made so far, once it is in force here.
func (cl *Cluster) Latest(ctx context.Context) (*Catalog, error) {
	return cl.Update(ctx, func(*Catalog) error { return ErrUnchanged })
}

// watch adopts each newer catalog, whether it was offered, is named in a peer's
// heartbeat, or was left in the register by a node that died before telling anyone.
func (cl *Cluster) watch(ctx context.Context) {
	var seen int64
	keepFork := cl.keepFork()
	for ctx.Err() == nil {
		if next := cl.offers.newest(); next != cl.Catalog() {
			err := cl.store(next)
			if err == nil {
				err = cl.adopt(ctx, next)
			}
			if err != nil && ctx.Err() == nil {
				cl.config.Fail(fmt.Errorf("adopt version %d of the catalog: %w", next.Version, err))
				return
			}
			continue
		}
		if err := errors.Join(keepFork(), cl.lostStanding()); err != nil {
			cl.config.Fail(err)
			return
		}
		if m := cl.member.Load(); m != nil {
			cl.fetchNewer(ctx, m.Catalog())
			if value, version, err := m.register.Peek(); err == nil && version > seen {
				catalog, _ := decodeCatalog(value) // Update reports one that cannot be read.
				seen = version
				cl.offers.add(catalog)
			}
		}
		_ = cl.offers.wake.Wait(ctx, time.Second) // However it ends, the next step is to look.
	}
}

func (cl *Cluster) store(next *Catalog) error {
	if err := cl.bind(next.Level); err != nil {
		return err
	}
	if cl.Catalog() == nil {
		if err := cl.noteArrival(next); err != nil {
			return err
		}
	}
	return putDurably(cl.config.Engine, catalogKey, next.encode())
}

func (cl *Cluster) fetchNewer(ctx context.Context, current *Catalog) {
	for _, id := range cl.endpoint.Live(current.NodeIDs()) {
		if cl.endpoint.Vitals(id).Catalog > current.Version && cl.offers.add(cl.fetch(ctx, id)) {
			return
		}
	}
}

// fetch returns a node's catalog, or nil if it has none or does not answer.
func (cl *Cluster) fetch(ctx context.Context, from peer.NodeID) *Catalog {
	ctx, cancel := cl.sched.WithTimeout(ctx, callTime)
	defer cancel()
	catalog, _ := fetchCall.Call(ctx, cl.endpoint, from, struct{}{})
	return catalog
}

func (cl *Cluster) adopt(ctx context.Context, c *Catalog) error {
	if err := cl.putInForce(ctx, c); err != nil {
		return err
	}
	cl.endpoint.UpdateVitals(func(v *peer.Vitals) { v.Catalog = c.Version })
	cl.endpoint.Enter(c.Cluster)
	cl.endpoint.SetPeers(c.NodeIDs())
	cl.adopted.Broadcast()
	return nil
}

func (cl *Cluster) putInForce(ctx context.Context, c *Catalog) error {
	if m := cl.member.Load(); m != nil {
		if err := cl.config.Adopted(ctx, c); err != nil {
			return err
		}
		m.local.current.Store(c)
		return nil
	}
	local := &LocalCatalog{env: cl.env, offers: cl.offers, adopted: &cl.adopted}
	local.current.Store(c)
	m, err := cl.config.Open(local)
	if err != nil {
		return err
	}
	cl.member.Store(m)
	return nil
}
