package cut

import (
	"slices"

	"github.com/kindred-db/kindred/internal/base/wire"
	"github.com/kindred-db/kindred/internal/peer"
)

// A census is every node's poll, carried by a cut's two rounds. In the first, each node lists what it would
// tell each of its neighbours in a poll. In the second, the taker hands each node all that was listed for it.
// The last first round found every clock past the cut's time, so the lists miss no entry stamped at or below that.

// Listing is what some nodes have listed for one.
type Listing struct {
	For peer.NodeID
	// Partial says that there was too much to list. The node must poll for itself.
	Partial bool
	// Groups mean nothing to a Taker, but that two such may be joined end to end.
	Groups []byte
}

// longestListing keeps a census from slowing its cut, and so the commits that the cut holds back.
const longestListing = 64 << 10

// Listings has at most one Listing for each node. The zero value has none.
type Listings []Listing

// For returns what has been listed for a node.
func (all Listings) For(node peer.NodeID) Listing {
	if i := all.index(node); i >= 0 {
		return all[i]
	}
	return Listing{For: node}
}

func (all Listings) index(node peer.NodeID) int {
	return slices.IndexFunc(all, func(l Listing) bool { return l.For == node })
}

// Add copies more into its node's listing.
func (all *Listings) Add(more Listing) {
	i := all.index(more.For)
	if i < 0 {
		i, *all = len(*all), append(*all, Listing{For: more.For})
	}
	if l := &(*all)[i]; l.Partial || more.Partial || len(l.Groups)+len(more.Groups) > longestListing {
		l.Partial, l.Groups = true, nil
	} else {
		l.Groups = append(l.Groups, more.Groups...)
	}
}

func (all Listings) appendWire(b []byte) []byte {
	b = wire.AppendUint(b, len(all))
	for _, l := range all {
		b = wire.AppendUint(b, l.For)
		b = wire.AppendBool(b, l.Partial)
		b = wire.AppendBytes(b, l.Groups)
	}
	return b
}

func readListings(r *wire.Reader) (all Listings) {
	for range r.Count() {
		var l Listing
		l.For = peer.NodeID(r.Uint())
		l.Partial = r.Bool()
		l.Groups = r.Bytes()
		all = append(all, l)
	}
	return all
}
