package placement

import (
	"slices"

	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/raftgroup"
)

// Absence says that a node is shut out of its slots, so that snapshots of
// everything can go on without it.
type Absence struct {
	Node peer.NodeID `json:"Node"`
	// Since is the version that shut it out.
	Since uint64 `json:"Since"`
	// Closed says that the other seats have since applied all that any of them has. From
	// then on snapshots ignore the node, and it must drop its unapplied entries to return.
	Closed bool `json:"Closed"`
}

// AbsenceOf returns a node's absence, or nil.
func (c *Catalog) AbsenceOf(id peer.NodeID) *Absence {
	if i := slices.IndexFunc(c.Absences, func(a Absence) bool { return a.Node == id }); i >= 0 {
		return &c.Absences[i]
	}
	return nil
}

// Absent lists the nodes whose absences are closed.
func (c *Catalog) Absent() (nodes []peer.NodeID) {
	for _, a := range c.Absences {
		if a.Closed {
			nodes = append(nodes, a.Node)
		}
	}
	return nodes
}

// Active lists the nodes that take part in any slot but the system's.
func (c *Catalog) Active() []peer.NodeID {
	return slices.DeleteFunc(c.NodeIDs(), func(id peer.NodeID) bool {
		return !slices.ContainsFunc(c.Slots[raftgroup.SystemSlot+1:], func(s raftgroup.Slot) bool { return s.Expected(id) })
	})
}

// ShutOut shuts nodes out, unless that would leave some slot without a majority of nodes that are up.
func (c *Catalog) ShutOut(ids []peer.NodeID, up func(peer.NodeID) bool) error {
	active, err := c.Active(), ErrUnchanged
	for _, id := range ids {
		if !slices.Contains(active, id) {
			continue
		}
		c.Absences, err = append(slices.DeleteFunc(c.Absences, func(a Absence) bool { return a.Node == id }), Absence{Node: id, Since: c.Version}), nil
		for i := range c.Slots {
			if s := &c.Slots[i]; i != raftgroup.SystemSlot && s.Expected(id) {
				s.Epoch, s.Out = c.Version, append(s.Out, id)
			}
		}
	}
	if !c.Slots.HasMajorities(up) {
		return raftgroup.ErrUnreachable
	}
	return err
}

// CloseAbsences records that the seats have applied all their entries under the absences given.
func (c *Catalog) CloseAbsences(under []Absence) error {
	err := ErrUnchanged
	for i, a := range c.Absences {
		if !a.Closed && slices.Contains(under, a) {
			c.Absences[i].Closed, err = true, nil
			c.forgoHandOvers(a.Node)
		}
	}
	return err
}

// forgoHandOvers makes a node rebuild the seats that it was to be handed, since snapshots will
// now be taken without what their last holders have. Any sooner, those could be needed for a majority.
func (c *Catalog) forgoHandOvers(to peer.NodeID) {
	for i := range c.Slots {
		if s := &c.Slots[i]; s.Awaits(to) && s.Filling.From != 0 && slices.Contains(s.Out, to) {
			s.Epoch, s.Filling.From = c.Version, 0
		}
	}
}

// Readmit ends an absence, if it still stands as its node last saw it.
func (c *Catalog) Readmit(seen Absence) error {
	i := slices.Index(c.Absences, seen)
	if i < 0 {
		return ErrUnchanged
	}
	c.Absences = slices.Delete(c.Absences, i, i+1)
	for i := range c.Slots {
		if s := &c.Slots[i]; slices.Contains(s.Out, seen.Node) {
			s.Epoch, s.Out = c.Version, slices.DeleteFunc(s.Out, func(id peer.NodeID) bool { return id == seen.Node })
		}
	}
	return nil
}
