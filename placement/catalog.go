// Package placement knows what the cluster is: its nodes, which of them fill
// each slot's seats, and the settings that change answers. All of that is the
// catalog, one value in an ordinary Raft group, changed by compare-and-set.
//
// Every node keeps a copy on disk and takes a newer one from any peer, so reads
// and writes go on while the catalog's group has no leader. Gossip finds nodes;
// only the catalog makes them members.
package placement

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/raftgroup"
)

// Catalog describes a cluster. One that has been shared is never changed.
type Catalog struct {
	Cluster peer.ClusterID `json:"Cluster"`
	// Version counts changes, from 1 at the founding.
	Version uint64 `json:"Version"`
	// Level bounds what the nodes send, propose and store.
	Level peer.Level `json:"Level"`
	// Factor is the number of seats that each slot has, or is on its way to.
	Factor   int              `json:"Factor"`
	Nodes    []Node           `json:"Nodes"`
	Slots    raftgroup.Layout `json:"Slots"`
	Settings Settings         `json:"Settings"`
	Indexes  Indexes          `json:"Indexes,omitzero"`
	Absences []Absence        `json:"Absences,omitempty"`
	Reset    *Reset           `json:"Reset,omitempty"`
	Tokens   []Token          `json:"Tokens,omitempty"`
	// Moves are planned, and their seats have not yet changed hands.
	Moves []Move `json:"Moves,omitempty"`
	// LeaderZone is where homes go, in the slots that have a seat there. It is no setting, since the next cluster may have other zones.
	LeaderZone string `json:"LeaderZone,omitzero"`
	// IDFloor is the least counter from which an ID may be allocated. Imports and recoveries raise it.
	IDFloor uint64 `json:"IDFloor,omitempty"`
	Pins    []Pin  `json:"Pins,omitempty"`
	// HistoryFrom is a time before which nobody may read, however long the setting. It only rises.
	HistoryFrom hlc.Timestamp `json:"HistoryFrom,omitzero"`
	// Restoring names a backup whose restore has begun and not finished.
	Restoring string `json:"Restoring,omitempty"`
	// ReadOnly refuses clients' writes. It is no setting, since a backup must not carry it to the next cluster.
	ReadOnly bool `json:"ReadOnly,omitempty"`
	// BackedUp is the instant of the latest backup that was read back whole.
	BackedUp hlc.Timestamp `json:"BackedUp,omitempty"`
	// Breaks are in order of version.
	Breaks []Break `json:"Breaks,omitzero"`
	// Floor is a time before which nothing can be read, and no commit may have begun. Records and outcomes from before it may be gone.
	Floor hlc.Timestamp `json:"Floor,omitempty"`
	Purge Purge         `json:"Purge,omitzero"`
	// TTL is in order of kind, and Deletions in order of ID.
	TTL       []TTLPolicy `json:"TTL,omitempty"`
	Deletions []Deletion  `json:"Deletions,omitempty"`

	// foreign is the text of a catalog that has fields which this version does not know.
	// Such a one is stored and passed on as it came, and is never changed here.
	foreign []byte
}

// Node is a member of the cluster.
type Node struct {
	ID peer.NodeID `json:"ID"`
	// The addresses are the last ones known. Gossip may know better.
	PeerAddr   string `json:"PeerAddr"`
	ClientAddr string `json:"ClientAddr"`
	Zone       string `json:"Zone,omitempty"`
	// Leaving says that an operator has drained or removed the node. It is forgotten once it has no seats and is down.
	Leaving bool `json:"Leaving,omitempty"`
	// Dead says that its seats are to be rebuilt elsewhere. It is lifted if the node returns.
	Dead bool `json:"Dead,omitempty"`
	// Replaced says that a new node has joined at its address, so there is no use in waiting for it.
	Replaced bool `json:"Replaced,omitempty"`
}

func nodeOf(m peer.Member) Node {
	return Node{ID: m.ID, PeerAddr: m.PeerAddr, ClientAddr: m.ClientAddr, Zone: m.Zone}
}

// NodeIDs lists the members.
func (c *Catalog) NodeIDs() []peer.NodeID {
	ids := make([]peer.NodeID, len(c.Nodes))
	for i, n := range c.Nodes {
		ids[i] = n.ID
	}
	return ids
}

// Node returns a member, or nil.
func (c *Catalog) Node(id peer.NodeID) *Node {
	if i := slices.IndexFunc(c.Nodes, func(n Node) bool { return n.ID == id }); i >= 0 {
		return &c.Nodes[i]
	}
	return nil
}

// Tolerance is how many nodes can be lost, whichever they are, with no loss of data or service.
func (c *Catalog) Tolerance() int {
	fewest := c.Factor
	for _, s := range c.Slots {
		fewest = min(fewest, len(s.Seats))
	}
	return (fewest - 1) / 2
}

// catalogFields is a Catalog without its codec.
type catalogFields Catalog

// MarshalJSON implements json.Marshaler.
func (c *Catalog) MarshalJSON() ([]byte, error) {
	if c.foreign != nil {
		return c.foreign, nil
	}
	return json.Marshal((*catalogFields)(c))
}

// UnmarshalJSON implements json.Unmarshaler.
func (c *Catalog) UnmarshalJSON(data []byte) error {
	strict := json.NewDecoder(bytes.NewReader(data))
	strict.DisallowUnknownFields()
	*c = Catalog{Level: FirstLevel}
	if strict.Decode((*catalogFields)(c)) == nil {
		return nil
	}
	*c = Catalog{Level: FirstLevel, foreign: bytes.Clone(data)}
	return json.Unmarshal(data, (*catalogFields)(c))
}

var errForeignCatalog = dberr.New(dberr.Precondition, "the catalog has fields that this version of Kindred does not know, and would drop; run the newer version that wrote them")

func (c *Catalog) encode() []byte {
	data, err := c.MarshalJSON()
	if err != nil {
		panic(fmt.Sprintf("placement: encoding the catalog: %v", err))
	}
	return data
}

// clone copies the fields that this version knows.
func (c *Catalog) clone() *Catalog {
	copied, err := decodeCatalog(c.encode())
	if err != nil {
		panic(fmt.Sprintf("placement: copying the catalog: %v", err))
	}
	copied.foreign = nil
	return copied
}

func decodeCatalog(data []byte) (*Catalog, error) {
	c := new(Catalog)
	if err := c.UnmarshalJSON(data); err != nil {
		return nil, fmt.Errorf("read the catalog: %w", err)
	}
	return c, nil
}

// DefaultSlots divides evenly among most small numbers of nodes. It does not count the system's slot.
const DefaultSlots = 240
