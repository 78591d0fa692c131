// Package indexer looks after a cluster's composite indexes from one node: it
// declares them in the catalog, builds this node's rows, asks the other nodes how
// far they are, and remembers the indexes that queries went without.
package indexer

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/base/sched"
	"github.com/kindred-db/kindred/internal/kv"
	"github.com/kindred-db/kindred/internal/model/index"
	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/placement"
	"github.com/kindred-db/kindred/raftgroup"
	"github.com/kindred-db/kindred/replica"
)

// Options are a node's choices about indexes. The zero value serves.
type Options struct {
	// File is what the node's index file declares. It is declared, unless a node has started with the same before.
	File []index.Definition
	// Suggested, if set, is told once of each index that a query on this node went
	// without. It runs on the query's task, and calls may overlap.
	Suggested func(index.Definition)
	// StepRows bounds the rows that a build writes while commits wait. Tests shrink it.
	StepRows int
}

// Config is what a Keeper stands on.
type Config struct {
	Options
	Cluster  *placement.Cluster
	Endpoint *peer.Endpoint
	Replica  *replica.Replica
	Sched    sched.Scheduler
	// Fail is told of an error after which the node must stop.
	Fail func(error)
}

// Keeper is safe for concurrent use.
type Keeper struct {
	Config
	tasks       *sched.Tasks
	fileApplied atomic.Bool
	wanted      suggestions
}

// ErrFilePending means that the cluster has yet to learn of this node's index file.
var ErrFilePending = dberr.New(dberr.Unavailable, "this node has not yet declared the indexes of its --index-file")

// pollTime is the pause between looks at something that is expected soon.
const pollTime = 5 * time.Millisecond

// New returns a keeper that builds nothing until Start.
func New(c Config) *Keeper {
	if c.StepRows == 0 {
		c.StepRows = 512
	}
	k := &Keeper{Config: c, tasks: sched.NewTasks(c.Sched)}
	k.fileApplied.Store(len(c.File) == 0)
	buildsCall.Serve(c.Endpoint, k.serveBuilds)
	suggestionsCall.Serve(c.Endpoint, k.serveSuggestions)
	return k
}

// Start begins to follow the catalog.
func (k *Keeper) Start(host *raftgroup.Host) {
	k.tasks.Go(func(ctx context.Context) {
		if err := k.follow(ctx, host); ctx.Err() == nil && !errors.Is(err, raftgroup.ErrStopped) {
			k.Fail(err)
		}
	})
	if len(k.File) > 0 {
		k.tasks.Go(k.applyFile)
	}
}

// Stop waits for the keeper's tasks to end.
func (k *Keeper) Stop() { k.tasks.Stop() }

// Ready returns ErrFilePending or nil.
func (k *Keeper) Ready() error {
	if !k.fileApplied.Load() {
		return ErrFilePending
	}
	return nil
}

func (k *Keeper) awaitFile(ctx context.Context) error {
	for !k.fileApplied.Load() {
		if sched.Sleep(ctx, k.Sched, pollTime) != nil {
			return ErrFilePending
		}
	}
	return nil
}

// follow keeps the replica's indexes those of the catalog. It returns only with an error.
func (k *Keeper) follow(ctx context.Context, host *raftgroup.Host) error {
	version := uint64(1)
	for {
		if err := k.Cluster.Await(ctx, version); err != nil {
			return err
		}
		catalog, more := k.Cluster.Catalog(), false
		kept := catalog.KeptIndexes()
		var took time.Duration
		if err := host.Exclusively(ctx, func(w kv.Writer) (err error) {
			began := k.Sched.Now()
			k.Replica.Declare(w, kept)
			more, err = k.Replica.BuildSome(w, k.StepRows)
			took = k.Sched.Now() - began
			return err
		}); err != nil {
			return err
		}
		if !more {
			version = catalog.Version + 1
		} else if err := sched.Sleep(ctx, k.Sched, max(took, time.Millisecond)); err != nil { // Clients keep half of the loop.
			return err
		}
	}
}

func (k *Keeper) applyFile(ctx context.Context) {
	hash := sha256.New()
	for _, d := range k.File {
		hash.Write([]byte(d.YAML()))
	}
	self, digest := k.Endpoint.ID(), hex.EncodeToString(hash.Sum(nil)[:16])
	for err := k.Cluster.Await(ctx, 1); err == nil; err = sched.Sleep(ctx, k.Sched, 10*pollTime) {
		if k.Cluster.Catalog().Indexes.Files[self] == digest {
			k.fileApplied.Store(true)
			return
		}
		err := k.changeCatalog(ctx, func(c *placement.Catalog) (err error) {
			x := &c.Indexes
			// A file that any node has applied must not bring back an index that was deleted since.
			if !slices.Contains(slices.Collect(maps.Values(x.Files)), digest) {
				err = x.Declare(k.File...)
			}
			if x.Files == nil {
				x.Files = map[peer.NodeID]string{}
			}
			x.Files[self] = digest
			thinDigests(c)
			return err
		})
		switch {
		case err == nil:
			k.fileApplied.Store(true)
			return
		case dberr.Is(err, dberr.Precondition), dberr.Is(err, dberr.Invalid):
			k.Fail(fmt.Errorf("--index-file: %w", err))
			return
		}
	}
}

// thinDigests keeps one entry for each file among forgotten nodes. With none, a
// replacement that starts with the same file would bring back deleted indexes.
func thinDigests(c *placement.Catalog) {
	files, kept := c.Indexes.Files, map[string]bool{}
	for _, id := range slices.Sorted(maps.Keys(files)) {
		switch {
		case c.Node(id) != nil:
		case kept[files[id]]:
			delete(files, id)
		default:
			kept[files[id]] = true
		}
	}
}

func (k *Keeper) change(ctx context.Context, edit func(*placement.Indexes) error) error {
	return k.changeCatalog(ctx, func(c *placement.Catalog) error { return edit(&c.Indexes) })
}

// changeCatalog returns once every live node has the result.
func (k *Keeper) changeCatalog(ctx context.Context, edit func(*placement.Catalog) error) error {
	member, err := k.Cluster.Member()
	if err != nil {
		return err
	}
	catalog, err := member.Update(ctx, edit)
	if err != nil {
		return err
	}
	return member.Spread(ctx, catalog)
}

// Declare adds those of the indexes that the cluster lacks, and returns them with their IDs.
func (k *Keeper) Declare(ctx context.Context, wanted ...index.Definition) (added []index.Definition, err error) {
	err = k.change(ctx, func(x *placement.Indexes) error {
		before := len(x.Declared)
		err := x.Declare(wanted...)
		added = x.Declared[before:]
		if err == nil && len(added) == 0 {
			return placement.ErrUnchanged
		}
		return err
	})
	return added, err
}

// Delete removes an index, and returns what it was.
func (k *Keeper) Delete(ctx context.Context, id uint64) (deleted index.Definition, err error) {
	err = k.change(ctx, func(x *placement.Indexes) error {
		i := slices.IndexFunc(x.Declared, func(d index.Definition) bool { return d.ID == id })
		if i < 0 {
			return NotFound(id)
		}
		deleted = x.Declared[i]
		x.Declared = slices.Delete(x.Declared, i, i+1)
		return nil
	})
	return deleted, err
}

// NotFound is the error for an ID that no index has.
func NotFound(id uint64) error {
	return dberr.New(dberr.NotFound, "there is no index %d; `kindred indexes list` shows the IDs", id)
}

// ParseID reads an index's ID as the APIs give it.
func ParseID(text string) (uint64, error) {
	id, err := strconv.ParseUint(text, 10, 64)
	if err != nil {
		return 0, dberr.New(dberr.NotFound, "there is no index %.40q; an index's ID is a number", text)
	}
	return id, nil
}
