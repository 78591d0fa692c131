package trial

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/kindred-db/kindred/internal/base/wire"
	"github.com/kindred-db/kindred/internal/kv"
	"github.com/kindred-db/kindred/internal/model/entity"
	"github.com/kindred-db/kindred/internal/model/index"
	"github.com/kindred-db/kindred/raftgroup"
	"github.com/kindred-db/kindred/replica"
)

// Settle waits until a healthy cluster, left alone, has nothing left to do, and
// then checks that its replicas are equal, and their indexes and counters true.
func (c *Cluster) Settle() error {
	if err := c.Eventually(2*time.Minute, c.atRest); err != nil {
		return fmt.Errorf("the cluster did not come to rest: %w", err)
	}
	return errors.Join(c.equalReplicas(), c.trueIndexes(), c.trueUsage())
}

func (c *Cluster) atRest() error {
	if err := c.Placed(); err != nil {
		return err
	}
	unfinished := []struct {
		space kv.Space
		name  string
	}{{kv.Journal, "journal"}, {kv.Debts, "debt"}, {kv.KeptEntries, "kept entry"}, {kv.Incoming, "state transfer"}, {kv.Locks, "lock"}}
	for i, m := range c.Machines {
		if m.Node == nil {
			continue
		}
		if err := m.Node.Ready(); err != nil {
			return fmt.Errorf("node %d is not ready: %w", i, err)
		}
		if m.Node.Cluster.Catalog().AbsenceOf(m.Node.Endpoint.ID()) != nil {
			return fmt.Errorf("node %d is still shut out", i)
		}
		for _, u := range unfinished {
			if err := kv.Scan(m.Disk, u.space.Key(""), func(key, _ []byte) error {
				return fmt.Errorf("node %d still has the %s row %q", i, u.name, key)
			}); err != nil {
				return err
			}
		}
		if !slices.EqualFunc(m.Node.Replica.Composites(), m.Node.Cluster.Catalog().Indexes.Declared, func(a, b index.Definition) bool { return a.ID == b.ID }) {
			return fmt.Errorf("node %d has not built the declared indexes", i)
		}
		if catalog := m.Node.Cluster.Catalog(); catalog.Purging() {
			return fmt.Errorf("node %d has a purge that is not done", i)
		}
		if m.Node.Host.Counters.Unsure.Load() > 0 {
			return fmt.Errorf("node %d is still unsure of what it sent before a crash", i)
		}
		if awake := m.Node.Host.Counters.Awake.Load(); awake > 0 {
			return fmt.Errorf("node %d still has %d groups awake", i, awake)
		}
	}
	return nil
}

// groupCopy describes one replica of a group.
type groupCopy struct {
	rows, history string
	wholeHistory  bool
}

// groupsOf describes each group that a machine has applied anything of.
func groupsOf(m *Machine) (map[raftgroup.ID]groupCopy, error) {
	groups := map[raftgroup.ID]groupCopy{}
	if m.Node == nil {
		return groups, nil
	}
	err := raftgroup.ScanGroups(m.Disk, "", "", func(g raftgroup.StoredGroup) error {
		id := g.ID
		record, err := g.Record()
		if err == nil && !m.Node.Host.Holdings().HasGroup(id) {
			err = fmt.Errorf("%s keeps a record of %s, whose slot it has dropped", m.Node.Endpoint.Self().PeerAddr, entity.Key(id))
		}
		if err != nil || record.Applied.Index == 0 {
			return err
		}
		// Each node collects its own history, so only that of one which has all can be compared.
		var rows, history []byte
		err = m.Node.Replica.Export(m.Disk, id, nil, func(key, value []byte) bool {
			into := &rows
			if kv.Space(key[0]) == kv.History {
				into = &history
			}
			*into = wire.AppendBytes(wire.AppendBytes(*into, key), value)
			return true
		})
		whole := record.HistoryFrom == 0 && m.Node.Replica.ExportsHistoryFrom(id) == 0
		groups[id] = groupCopy{fmt.Sprintf("applied %v, state %x, rows %q", record.Applied, record.State, rows), string(history), whole}
		return err
	})
	return groups, err
}

func (c *Cluster) equalReplicas() error {
	held := make([]map[raftgroup.ID]groupCopy, len(c.Machines))
	for i, m := range c.Machines {
		var err error
		if held[i], err = groupsOf(m); err != nil {
			return err
		}
	}
	for i := range c.Machines {
		for _, id := range slices.Sorted(maps.Keys(held[i])) {
			for j, m := range c.Machines {
				want := held[i][id]
				if m.Node == nil || !m.Node.Coordinator.Reader.Holds(entity.Key(id)) {
					want = groupCopy{}
				}
				got := held[j][id]
				if got.rows != want.rows {
					return fmt.Errorf("replicas of %s differ:\nnode %d: %s\nnode %d: %s", entity.Key(id), i, held[i][id].rows, j, got.rows)
				}
				if got.wholeHistory && want.wholeHistory && got.history != want.history {
					return fmt.Errorf("the histories of %s differ:\nnode %d: %q\nnode %d: %q", entity.Key(id), i, want.history, j, got.history)
				}
			}
		}
	}
	return nil
}

func (c *Cluster) trueIndexes() error {
	for i, m := range c.Machines {
		if m.Node == nil {
			continue
		}
		var indexer index.Writer
		derived := kv.NewMemory()
		batch := derived.NewBatch()
		if err := errors.Join(kv.Scan(m.Disk, kv.Entities.Key(""), func(key, value []byte) error {
			if !m.Node.Coordinator.Reader.Holds(entity.Key(key[1:]).Root()) {
				return fmt.Errorf("node %d keeps %s, whose slot it has dropped", i, entity.Key(key[1:]))
			}
			stored, err := entity.DecodeStored(value)
			if err == nil {
				_, err = indexer.Update(batch, entity.Key(key[1:]), nil, &stored, m.Node.Cluster.Catalog().KeptIndexes())
			}
			return err
		}), batch.Commit()); err != nil {
			return err
		}
		if got, want := indexRows(m.Disk), indexRows(derived); !slices.Equal(got, want) {
			return fmt.Errorf("node %d has %d index rows, which are not the %d that its entities give", i, len(got), len(want))
		}
	}
	return nil
}

func indexRows(from kv.Reader) (rows []string) {
	for _, space := range []kv.Space{kv.KindIndex, kv.PropertyIndex, kv.CompositeIndex} {
		_ = kv.Scan(from, space.Key(""), func(key, _ []byte) error { // Memory cannot fail.
			rows = append(rows, string(key))
			return nil
		})
	}
	return rows
}

// trueUsage checks each node's counters against the rows that it holds.
func (c *Cluster) trueUsage() error {
	for i, m := range c.Machines {
		if m.Node == nil {
			continue
		}
		var counted, held replica.Usage
		measure := func(space kv.Space, rows, bytes *int64) error {
			return kv.Scan(m.Disk, space.Key(""), func(key, value []byte) error {
				if key[1] == 0 {
					return nil // It is the cluster's own.
				}
				size := len(key)
				if space == kv.Entities {
					stored, err := entity.DecodeStored(value)
					if err != nil {
						return err
					}
					size += len(stored.Properties) - 1
				}
				*rows, *bytes = *rows+1, *bytes+int64(size)
				return nil
			})
		}
		if err := errors.Join(
			m.Node.Replica.Usage("", func(_ entity.Partition, _ string, _ int, u replica.Usage) { counted = counted.Plus(u) }),
			measure(kv.Entities, &held.Entities, &held.EntityBytes), measure(kv.CompositeIndex, &held.CompositeRows, &held.CompositeBytes),
			measure(kv.KindIndex, &held.BuiltInRows, &held.BuiltInBytes), measure(kv.PropertyIndex, &held.BuiltInRows, &held.BuiltInBytes),
		); err != nil {
			return err
		}
		if counted != held {
			return fmt.Errorf("node %d has counted %+v, but holds %+v", i, counted, held)
		}
	}
	return nil
}
