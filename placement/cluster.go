package placement

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/base/sched"
	"github.com/kindred-db/kindred/internal/kv"
	"github.com/kindred-db/kindred/internal/peer"
)

var (
	identityKey = kv.Meta.Key("node-id")
	catalogKey  = kv.Meta.Key("catalog")

	fetchCall = peer.Method[struct{}, *Catalog]{Name: "catalog.fetch", Lane: peer.Calls, Open: true}
)

// callTime bounds one call about the catalog.
const callTime = 2 * time.Second

// Register is where the catalog's true value is kept.
type Register interface {
	// Load returns the latest value and its version, or zeros if none was ever stored.
	Load(ctx context.Context) (value []byte, version int64, err error)
	// Swap stores a value if the version is still the one given.
	Swap(ctx context.Context, version int64, value []byte) (swapped bool, err error)
	// Peek returns the value in this node's replica, if it has one. It may be stale.
	Peek() (value []byte, version int64, err error)
}

// Config is what a Cluster stands on.
type Config struct {
	Engine   kv.Engine
	Endpoint *peer.Endpoint
	Sched    sched.Scheduler
	Log      *slog.Logger
	// Slots and Settings seed a cluster that this node founds.
	Slots    int
	Settings Settings
	// DeadAfter is how long a node may be down before its seats are rebuilt elsewhere.
	DeadAfter time.Duration
	// Listen is how long a founder waits to be greeted by a living cluster before it makes one.
	Listen time.Duration
	// Adopted is told of each catalog, in order, once it is on disk and before peers hear of it.
	Adopted func(ctx context.Context, c *Catalog) error
	// Fail is told of an error after which the node must stop.
	Fail func(error)
}

// Cluster is one node's knowledge of its cluster.
type Cluster struct {
	Config
	current  atomic.Pointer[Catalog]
	register atomic.Pointer[Register]
	adopted  sched.Cond
	tasks    *sched.Tasks
	wake     sched.Signal
	began    time.Duration
	// surveyed is the members' health as this node last found it.
	surveyed atomic.Pointer[survey]
	newcomer atomic.Bool
	// obstacle is what last kept this node from founding or joining a cluster.
	obstacle atomic.Pointer[error]

	mu sync.Mutex
	// offered is the newest catalog heard of. Only the watcher adopts it.
	offered *Catalog
	promise promise
}

// Identity returns the ID of the node that an engine belongs to, giving it one if it is new,
// and the catalog that it last stored, or nil.
func Identity(engine kv.Engine, s sched.Scheduler) (peer.NodeID, *Catalog, error) {
	id, catalog, err := readIdentity(engine)
	if err == nil && id == 0 {
		id = peer.NodeID(s.Random() | 1)
		err = putDurably(engine, identityKey, binary.BigEndian.AppendUint64(nil, uint64(id)))
	}
	return id, catalog, err
}

func readIdentity(from kv.Reader) (peer.NodeID, *Catalog, error) {
	id, found, err := from.Get(identityKey)
	if err != nil || !found {
		return 0, nil, err
	}
	var catalog *Catalog
	data, found, err := from.Get(catalogKey)
	if found {
		catalog, err = decodeCatalog(data)
	}
	return peer.NodeID(binary.BigEndian.Uint64(id)), catalog, err
}

func putDurably(engine kv.Engine, key, value []byte) error {
	batch := engine.NewBatch()
	batch.Set(key, value)
	if err := batch.Commit(); err != nil {
		return err
	}
	return engine.Sync()
}

// New returns a cluster that starts from the stored catalog, if any. Call it before the endpoint starts.
func New(c Config, stored *Catalog) *Cluster {
	cl := &Cluster{Config: c, tasks: sched.NewTasks(c.Sched), wake: c.Sched.NewSignal(), began: c.Sched.Now(), offered: stored}
	c.Endpoint.OnChange(cl.wake.Notify)
	fetchCall.Serve(c.Endpoint, func(context.Context, peer.NodeID, struct{}) (*Catalog, error) { return cl.Catalog(), nil })
	overdueCall.Serve(c.Endpoint, cl.serveOverdue)
	pledgeCall.Serve(c.Endpoint, cl.pledge)
	foundedCall.Serve(c.Endpoint, cl.founded)
	joinCall.Serve(c.Endpoint, cl.admit)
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
	cl.tasks.Go(cl.settleIn)
	cl.tasks.Every(stewardInterval, cl.steward())
	cl.tasks.Every(time.Second, cl.keepLineages())
	cl.tasks.Every(time.Second, cl.watchCompany())
	cl.tasks.Every(time.Second, cl.askAround)
	return nil
}

// Stop waits for the cluster's tasks to end.
func (cl *Cluster) Stop() { cl.tasks.Stop() }

// Attach gives the cluster its register, which needs a catalog before it can exist.
func (cl *Cluster) Attach(r Register) { cl.register.Store(&r) }

// Catalog returns the catalog in force here, or nil while the node has no cluster.
func (cl *Cluster) Catalog() *Catalog { return cl.current.Load() }

// Await returns once a catalog of at least this version is in force here.
func (cl *Cluster) Await(ctx context.Context, version uint64) error {
	return cl.adopted.Wait(ctx, cl.Sched, sched.Forever, func() bool {
		current := cl.Catalog()
		return current != nil && current.Version >= version
	})
}

// Spread returns once every live node has a catalog, or a later one.
func (cl *Cluster) Spread(ctx context.Context, c *Catalog) error {
	for _, id := range c.NodeIDs() {
		for cl.Endpoint.Up(id) && cl.Endpoint.Vitals(id).Catalog < c.Version {
			if err := sched.Sleep(ctx, cl.Sched, time.Millisecond); err != nil {
				return err
			}
		}
	}
	return nil
}

// ErrUnchanged is returned by the function given to Update when the catalog is already as it should be.
var ErrUnchanged = errors.New("the catalog needs no change")

// Update changes the catalog, and returns it once it is in force here. change
// gets a private copy of the latest one, with its version already raised, and is
// run again if a rival came first. If it returns ErrUnchanged it must have left
// the copy alone, since this node may then adopt that.
func (cl *Cluster) Update(ctx context.Context, change func(*Catalog) error) (*Catalog, error) {
	register := cl.register.Load()
	if register == nil || cl.Catalog() == nil {
		return nil, dberr.New(dberr.Unavailable, "this node has no cluster yet")
	}
	for {
		value, version, err := (*register).Load(ctx)
		if err != nil {
			return nil, fmt.Errorf("read the catalog: %w", err)
		}
		if version == 0 {
			value = cl.Catalog().encode() // The founders' catalog is never written to its group.
		}
		next, err := decodeCatalog(value)
		if err != nil {
			return nil, err
		}
		next.Version++
		switch err := change(next); {
		case errors.Is(err, ErrUnchanged):
			next.Version--
		case err != nil:
			return nil, err
		default:
			if swapped, err := (*register).Swap(ctx, version, next.encode()); err != nil {
				return nil, fmt.Errorf("change the catalog: %w", err)
			} else if !swapped {
				continue
			}
		}
		cl.offer(next)
		return next, cl.Await(ctx, next.Version)
	}
}

// Latest returns the catalog with every change made so far, once it is in force here.
func (cl *Cluster) Latest(ctx context.Context) (*Catalog, error) {
	return cl.Update(ctx, func(*Catalog) error { return ErrUnchanged })
}

// offer hands a catalog to the watcher, and reports whether it is of this node's cluster.
// A node with no cluster takes the first one that names it, and no other after that.
func (cl *Cluster) offer(c *Catalog) bool {
	cl.mu.Lock()
	defer cl.mu.Unlock()
	known := cl.offered
	if c == nil || (known == nil && c.Node(cl.Endpoint.ID()) == nil) || (known != nil && known.Cluster != c.Cluster) {
		return false
	}
	if known == nil || c.Version > known.Version {
		cl.offered = c
		cl.wake.Notify()
	}
	return true
}

func (cl *Cluster) newest() *Catalog {
	cl.mu.Lock()
	defer cl.mu.Unlock()
	return cl.offered
}

// watch adopts each newer catalog, whether it was offered, is named in a peer's
// heartbeat, or was left in the register by a node that died before telling anyone.
func (cl *Cluster) watch(ctx context.Context) {
	var seen int64
	keepFork := cl.keepFork()
	for ctx.Err() == nil {
		if next := cl.newest(); next != cl.Catalog() {
			err := cl.store(next)
			if err == nil {
				err = cl.adopt(ctx, next)
			}
			if err != nil && ctx.Err() == nil {
				cl.Fail(fmt.Errorf("adopt version %d of the catalog: %w", next.Version, err))
				return
			}
			continue
		}
		if err := errors.Join(keepFork(), cl.lostStanding()); err != nil {
			cl.Fail(err)
			return
		}
		if current := cl.Catalog(); current != nil {
			cl.fetchNewer(ctx, current)
		}
		if register := cl.register.Load(); register != nil {
			if value, version, err := (*register).Peek(); err == nil && version > seen {
				catalog, _ := decodeCatalog(value) // Update reports one that cannot be read.
				seen = version
				cl.offer(catalog)
			}
		}
		_ = cl.wake.Wait(ctx, time.Second) // However it ends, the next step is to look.
	}
}

func (cl *Cluster) store(next *Catalog) error {
	if cl.Catalog() == nil {
		if err := cl.noteArrival(next); err != nil {
			return err
		}
	}
	return putDurably(cl.Engine, catalogKey, next.encode())
}

func (cl *Cluster) fetchNewer(ctx context.Context, current *Catalog) {
	for _, id := range cl.Endpoint.Live(current.NodeIDs()) {
		if cl.Endpoint.Vitals(id).Catalog > current.Version && cl.offer(cl.fetch(ctx, id)) {
			return
		}
	}
}

// fetch returns a node's catalog, or nil if it has none or does not answer.
func (cl *Cluster) fetch(ctx context.Context, from peer.NodeID) *Catalog {
	ctx, cancel := cl.Sched.WithTimeout(ctx, callTime)
	defer cancel()
	catalog, _ := fetchCall.Call(ctx, cl.Endpoint, from, struct{}{})
	return catalog
}

func (cl *Cluster) adopt(ctx context.Context, c *Catalog) error {
	if err := cl.Adopted(ctx, c); err != nil {
		return err
	}
	cl.current.Store(c)
	cl.Endpoint.UpdateVitals(func(v *peer.Vitals) { v.Catalog = c.Version })
	cl.Endpoint.Enter(c.Cluster)
	cl.Endpoint.SetPeers(c.NodeIDs())
	cl.adopted.Broadcast()
	return nil
}
