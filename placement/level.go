package placement

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/base/sched"
	"github.com/kindred-db/kindred/internal/base/wire"
	"github.com/kindred-db/kindred/internal/kv"
	"github.com/kindred-db/kindred/internal/peer"
)

// A node uses what a level adds only once its catalog has that level. The level rises only after every
// member has bound its directory to it, which keeps older binaries off that directory. A node's word would not do:
//  1. It says that it can follow.
//  2. It is restarted on the older binary, with its older catalog.
//  3. The level rises, and the node is sent what it cannot read before it hears of that.

// FirstLevel is that of a catalog which names none.
const FirstLevel peer.Level = 1

// SupportedLevels returns the levels at which this version of Kindred runs.
func SupportedLevels() peer.Levels { return peer.Levels{Min: FirstLevel, Max: FirstLevel} }

// ErrWrongLevel means that a binary cannot run at its cluster's level.
var ErrWrongLevel = dberr.Sentinel(dberr.Precondition, "placement.wrong_level", "this version of Kindred cannot run in its cluster")

var (
	// boundLevels has a row for each level that the directory is bound to, so that a lower one never replaces a higher.
	boundLevels = kv.Meta.Key("level/")

	levelsCall = peer.Method[struct{}, peer.Levels]{Name: "level.ask", Lane: peer.Calls}
	bindCall   = peer.Method[peer.Level, struct{}]{Name: "level.bind", Lane: peer.Calls}
)

func checkLevel(level peer.Level, binary peer.Levels) error {
	switch {
	case level > binary.Max:
		return fmt.Errorf("%w: it has %v, and the upgrade to level %d cannot be undone; run the newer version", ErrWrongLevel, binary, level)
	case level < binary.Min:
		return fmt.Errorf("%w: it has %v, and the cluster is at level %d; upgrade to an earlier version first, and run `kindred upgrade finish`", ErrWrongLevel, binary, level)
	}
	return nil
}

// CheckBoundLevel refuses a store that a newer binary may have written to. Call it before anything else reads the store.
func CheckBoundLevel(store kv.Reader, binary peer.Levels) error {
	return kv.Scan(store, boundLevels, func(key, _ []byte) error {
		bound := peer.Level(wire.NewReader(key[len(boundLevels):]).Uint())
		return checkLevel(max(bound, binary.Min), binary)
	})
}

// bind keeps binaries that lack a level off this node's directory, from the next sync on.
func (cl *Cluster) bind(level peer.Level) error {
	if err := checkLevel(level, cl.endpoint.Self().Levels); err != nil || level == FirstLevel {
		return err
	}
	return writeJSON(cl.config.Engine, wire.AppendUint(slices.Clone(boundLevels), level), true)
}

func (cl *Cluster) serveLevels(context.Context, peer.NodeID, struct{}) (peer.Levels, error) {
	return cl.endpoint.Self().Levels, nil
}

func (cl *Cluster) serveBind(_ context.Context, _ peer.NodeID, level peer.Level) (struct{}, error) {
	return struct{}{}, errors.Join(cl.bind(level), cl.config.Engine.Sync())
}

// commonLevel returns the highest level that none of the binaries is too old for.
func commonLevel(binaries []peer.Levels) peer.Level {
	level := binaries[0].Max
	for _, b := range binaries {
		level = min(level, b.Max)
	}
	return level
}

// RaiseLevel raises the cluster to the highest level that every member can follow, and
// returns once the live nodes are at it. It does nothing if no member has a higher one.
func (m *Member) RaiseLevel(ctx context.Context) (from, to peer.Level, err error) {
	before, err := m.Update(ctx, func(*Catalog) error { return ErrUnchanged })
	if err != nil {
		return 0, 0, err
	}
	level, err := m.nextLevel(ctx, before)
	if err != nil || level == before.Level {
		return before.Level, before.Level, err
	}
	after, err := m.bindAndRaise(ctx, before, level)
	if err != nil {
		return before.Level, before.Level, dberr.New(dberr.Unavailable,
			"the upgrade to level %d has begun, so some nodes can no longer go back; run `kindred upgrade finish` again: %v", level, err)
	}
	return before.Level, after.Level, m.Spread(ctx, after)
}

// nextLevel asks every member what it runs, and changes nothing.
func (m *Member) nextLevel(ctx context.Context, c *Catalog) (peer.Level, error) {
	binaries := make([]peer.Levels, len(c.Nodes))
	if err := sched.Parallel(m.sched, len(c.Nodes), func(i int) (err error) {
		if binaries[i], err = levelsCall.Call(ctx, m.endpoint, c.Nodes[i].ID, struct{}{}); err != nil {
			return dberr.New(dberr.Precondition, "node %s at %s does not say what it runs; start it, or if it is gone for good see `kindred node remove`: %v",
				c.Nodes[i].ID, c.Nodes[i].PeerAddr, err)
		}
		return nil
	}); err != nil {
		return 0, err
	}
	if level := commonLevel(binaries); level > c.Level {
		return level, nil
	}
	var older []string
	for i, b := range binaries {
		if b.Max <= c.Level {
			older = append(older, c.Nodes[i].PeerAddr)
		}
	}
	if len(older) < len(binaries) {
		return 0, dberr.New(dberr.Precondition, "the cluster stays at level %d until these nodes run the newer version: %s", c.Level, strings.Join(older, ", "))
	}
	return c.Level, nil
}

func (m *Member) bindAndRaise(ctx context.Context, asked *Catalog, level peer.Level) (*Catalog, error) {
	if err := sched.Parallel(m.sched, len(asked.Nodes), func(i int) error {
		if _, err := bindCall.Call(ctx, m.endpoint, asked.Nodes[i].ID, level); err != nil {
			return fmt.Errorf("node %s: %w", asked.Nodes[i].PeerAddr, err)
		}
		return nil
	}); err != nil {
		return nil, err
	}
	return m.Update(ctx, func(c *Catalog) error {
		if c.Level >= level {
			return ErrUnchanged
		}
		for _, n := range c.Nodes {
			if asked.Node(n.ID) == nil {
				return fmt.Errorf("node %s has just joined", n.PeerAddr)
			}
		}
		c.Level = level
		return nil
	})
}
