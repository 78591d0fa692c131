package placement

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/kindred-db/kindred/internal/base/sched"
	"github.com/kindred-db/kindred/internal/kv"
	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/raftgroup"
)

// Survivor is the store of a stopped node, and a name for it.
type Survivor struct {
	Name  string
	Store kv.Reader
}

// Wreck is what is left of a cluster.
type Wreck struct {
	// Catalog is the newest that any survivor has.
	Catalog *Catalog
	Remains []raftgroup.Remains
	Loss    Loss
}

// Loss says what a recovery may lack. The counts of slots leave out the system's.
type Loss struct {
	// Missing are the nodes with seats whose directories are not among the survivors.
	Missing []Node `json:"Missing"`
	// Whole slots have a seat from every majority, and so every acknowledged commit.
	Whole int `json:"Whole"`
	// Doubtful slots have some seat, which may lack the latest commits.
	Doubtful int `json:"Doubtful"`
	// Lost slots have none. Of their groups there are at best older copies.
	Lost int `json:"Lost"`
	// System is what is left of the system's slot, which has the catalog and the ID counter.
	System Survival `json:"System"`
	// Fork is set if the cluster had halted. No slot is then whole.
	Fork *peer.Fork `json:"Fork,omitempty"`
}

// Survival is how much is left of a slot.
type Survival string

// The degrees are as in Loss.
const (
	Whole    Survival = "whole"
	Doubtful Survival = "doubtful"
	Lost     Survival = "lost"
)

func (l *Loss) count(index int, slot raftgroup.Slot, currentSeats int) {
	survival, tally := Lost, &l.Lost
	switch {
	case currentSeats >= slot.Majority() && l.Fork == nil:
		survival, tally = Whole, &l.Whole
	case currentSeats > 0:
		survival, tally = Doubtful, &l.Doubtful
	}
	if index == raftgroup.SystemSlot {
		l.System = survival
	} else {
		*tally++
	}
}

// Examine works out what some survivors of one cluster amount to. It changes nothing.
// It passes over a store that was never part of a cluster, such as the one that follows an old copy.
func Examine(survivors []Survivor) (*Wreck, error) {
	w := &Wreck{}
	var members []Survivor
	var ids []peer.NodeID
	for _, s := range survivors {
		id, catalog, err := readIdentity(s.Store)
		switch {
		case err != nil:
			return nil, fmt.Errorf("%s: %w", s.Name, err)
		case catalog == nil:
			continue
		case catalog.foreign != nil:
			return nil, fmt.Errorf("%s: %w", s.Name, errForeignCatalog)
		case w.Catalog != nil && catalog.Cluster != w.Catalog.Cluster:
			return nil, fmt.Errorf("%s belongs to cluster %s, and %s to cluster %s; give directories of one cluster", s.Name, catalog.Cluster, members[0].Name, w.Catalog.Cluster)
		case w.Catalog == nil || catalog.Version > w.Catalog.Version:
			w.Catalog = catalog
		}
		members, ids = append(members, s), append(ids, id)
	}
	if w.Catalog == nil {
		return nil, errors.New("none of these directories was ever part of a cluster")
	}

	slots := w.Catalog.Slots
	current := make([][]peer.NodeID, len(slots))
	for i, s := range members {
		id := ids[i]
		taken, err := raftgroup.SeatsTaken(s.Store, len(slots))
		if err != nil {
			return nil, fmt.Errorf("%s: %w", s.Name, err)
		}
		_, old, err := s.Store.Get(oldCopyKey)
		if err := errors.Join(err, readJSON(s.Store, forkKey, &w.Loss.Fork)); err != nil {
			return nil, fmt.Errorf("%s: %w", s.Name, err)
		}
		for j, slot := range slots {
			if !old && taken[j] != 0 && slot.Node(taken[j]) == id && !slices.Contains(current[j], id) {
				current[j] = append(current[j], id)
			}
		}
		absence := w.Catalog.AbsenceOf(id)
		w.Remains = append(w.Remains, raftgroup.Remains{Reader: s.Store, Void: func(slot int) bool {
			return absence != nil && absence.Closed && slices.Contains(slots[slot].Out, id)
		}})
	}
	for j, slot := range slots {
		w.Loss.count(j, slot, len(current[j]))
	}
	w.Loss.Missing = slices.DeleteFunc(slices.Clone(w.Catalog.Nodes), func(n Node) bool { return slices.Contains(ids, n.ID) || w.Catalog.SeatsOf(n.ID) == 0 })
	return w, nil
}

// Refound makes stores that have the same groups the founders of a new cluster,
// with the old one's settings. There must be one for each seat of a slot.
func (w *Wreck) Refound(stores []kv.Engine, idFloor uint64, s sched.Scheduler) error {
	c := w.Catalog.clone()
	c.Cluster, c.Version, c.Nodes, c.Absences, c.Moves = peer.ClusterID(s.Random()|1), 1, nil, nil, nil
	c.Reset, c.Pins = nil, nil // The reset has been carried out, and the history that was pinned is not salvaged.
	c.IDFloor, c.BackedUp, c.Breaks = idFloor, 0, nil
	for range stores {
		c.Nodes = append(c.Nodes, Node{ID: peer.NodeID(s.Random() | 1)}) // Each gives its addresses when it starts.
	}
	c.Slots = spread(c.NodeIDs(), c.Factor, len(c.Slots))
	c.Slots.Confine(w.Catalog.Slots.PerNamespace())
	for i, store := range stores {
		if err := errors.Join(
			putDurably(store, identityKey, binary.BigEndian.AppendUint64(nil, uint64(c.Nodes[i].ID))),
			putDurably(store, catalogKey, c.encode()),
		); err != nil {
			return err
		}
	}
	return nil
}
