package placement

import (
	"context"
	"slices"
	"strings"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/base/plural"
	"github.com/kindred-db/kindred/internal/peer"
)

// Departure is a way for a node to leave.
type Departure string

// The departures.
const (
	// Drain moves the seats of a live node away.
	Drain Departure = "drain"
	// Remove gives up a dead node, whose seats are rebuilt from the others.
	Remove Departure = "remove"
	// Stay calls either off.
	Stay Departure = "stay"
)

// Leaving says where a node's seats are to go.
type Leaving struct {
	Node      Node       `json:"Node"`
	Seats     int        `json:"Seats"`
	Receivers []Receiver `json:"Receivers"`
}

// Receiver is a node that takes seats from one that leaves.
type Receiver struct {
	Node  Node `json:"Node"`
	Seats int  `json:"Seats"`
}

// Find returns the member that a name stands for: its peer or client address, or the start of its ID.
func (c *Catalog) Find(name string) (*Node, error) {
	var found []string
	var node *Node
	for i, n := range c.Nodes {
		if name != "" && (name == n.PeerAddr || name == n.ClientAddr || strings.HasPrefix(n.ID.String(), name)) {
			node, found = &c.Nodes[i], append(found, n.ID.String())
		}
	}
	switch len(found) {
	case 0:
		return nil, dberr.New(dberr.NotFound, "no member has the address or ID %.80q; `kindred status` lists them", name)
	case 1:
		return node, nil
	}
	return nil, dberr.Invalidf("%q could be any of the nodes %s; give an ID", name, strings.Join(found, ", "))
}

// Leave sets about moving a node's seats to the others, unless that would lose data or a majority.
func (cl *Cluster) Leave(ctx context.Context, name string, how Departure, dryRun bool) (plan Leaving, err error) {
	decide := func(c *Catalog) (err error) {
		plan, err = c.leave(name, how, c.surveyBy(cl.endpoint.Up))
		return err
	}
	// This comes first even for the real thing, since a cluster that has lost a majority may have lost the catalog's.
	if err := decide(cl.Catalog().clone()); err != nil || dryRun {
		return plan, err
	}
	_, err = cl.Update(ctx, decide)
	return plan, err
}

func (c *Catalog) leave(name string, how Departure, nodes survey) (Leaving, error) {
	n, err := c.Find(name)
	if err != nil {
		return Leaving{}, err
	}
	switch {
	case how == Stay:
		// A removal is what made it dead. If it is also overdue, the steward says so again.
		n.Leaving, n.Dead = false, n.Dead && !n.Leaving
		return Leaving{Node: *n, Seats: c.SeatsOf(n.ID)}, nil
	case how != Drain && how != Remove:
		return Leaving{}, dberr.Invalidf("a node can drain, remove or stay, not %.40q", how)
	case how == Drain && !nodes.up(n.ID):
		return Leaving{}, dberr.New(dberr.Precondition, "node %s is down, so it cannot hand its seats over; start it, or give it up with `kindred node remove`", n.ID)
	case how == Remove && nodes.up(n.ID):
		return Leaving{}, dberr.New(dberr.Precondition, "node %s is alive; move its seats away with `kindred node drain`, and then stop it", n.ID)
	}
	n.Leaving, n.Dead = true, how == Remove
	// In this same change, or it could claim a seat after being reported to have none.
	c.Moves = slices.DeleteFunc(c.Moves, func(m Move) bool { return m.To == n.ID })
	if err := c.checkLeave(n.ID, nodes); err != nil {
		return Leaving{}, err
	}

	plan, after := Leaving{Node: *n, Seats: c.SeatsOf(n.ID)}, c.clone()
	after.rehearse(nodes)
	for _, other := range c.Nodes {
		r := Receiver{Node: other}
		for i, s := range c.Slots {
			if seat := s.SeatOf(n.ID); seat != 0 && after.Slots[i].Node(seat) == other.ID {
				r.Seats++
			}
		}
		if r.Seats > 0 && other.ID != n.ID {
			plan.Receivers = append(plan.Receivers, r)
		}
	}
	return plan, nil
}

func (c *Catalog) checkLeave(id peer.NodeID, nodes survey) error {
	stuck, paired := 0, 0
	for _, s := range c.Slots {
		if s.Filling.Seat != 0 && !s.Awaits(id) && len(s.Seats) > 1 {
			s.Filling.Seat = 0 // That move will be over first.
		}
		if seat := s.SeatOf(id); seat != 0 && !movable(s, seat, nodes.up) {
			stuck++
			if len(s.Seats) == 2 && s.HasMajority(nodes.up) {
				paired++
			}
		}
	}
	left := len(slices.DeleteFunc(slices.Clone(c.Nodes), func(n Node) bool { return !n.staying() || !nodes.up(n.ID) }))
	// A live node with no seats yet may be where another's are to go.
	needed := c.SeatsOf(id) > 0 || nodes.up(id) && slices.ContainsFunc(c.Nodes, func(n Node) bool { return !n.staying() && c.SeatsOf(n.ID) > 0 })
	switch {
	case paired > 0:
		return dberr.New(dberr.Precondition, "the replication factor is changing, and until that is through %s cannot do without node %s; try again after `kindred status --wait 1h`",
			plural.Count(paired, "slot", "slots"), id)
	case stuck > 0 && c.Factor == 1:
		return dberr.New(dberr.Precondition, "node %s has the only copy of %s, and cannot hand %s over now; start it again, or see `kindred recover`",
			id, plural.Count(stuck, "slot", "slots"), plural.Of(stuck, "it", "them"))
	case stuck > 0:
		return dberr.New(dberr.Precondition, "without node %s, %s would have no majority of live seats; "+
			"start the nodes that are down, or see `kindred recover` if their disks are lost", id, plural.Count(stuck, "slot", "slots"))
	case left < c.Factor && needed:
		return dberr.New(dberr.Precondition, "the replication factor is %d, and without node %s only %s would stay; start another node with --join first",
			c.Factor, id, plural.Count(left, "live node", "live nodes"))
	}
	return nil
}
