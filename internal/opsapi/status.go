package opsapi

import (
	"cmp"
	"time"

	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/placement"
)

// Status is a cluster as one node finds it.
type Status struct {
	Cluster  string             `json:"Cluster"`
	Factor   int                `json:"Factor"`
	Level    peer.Level         `json:"Level"`
	Settings placement.Settings `json:"Settings"`
	// SlotsResizing counts the slots that a change of Factor has yet to finish with.
	SlotsResizing int `json:"SlotsResizing"`
	// LeaderZone is where homes go, if anywhere.
	LeaderZone string `json:"LeaderZone,omitempty"`
	// Healthy says that no node refuses commits or strong reads, that every seat is filled by a
	// live node that has caught up, and that none is moving. If not, Problems say why.
	Healthy  bool     `json:"Healthy"`
	Problems []string `json:"Problems"`
	// Warnings are worth a look, and do not count against health.
	Warnings []string `json:"Warnings,omitempty"`
	// BackedUp is the instant of the latest backup that was read back whole, if there is one.
	BackedUp time.Time `json:"BackedUp,omitzero"`
	// EarliestRead is the earliest time at which the data can be read.
	EarliestRead time.Time `json:"EarliestRead"`
	// SlotsPerNamespace is zero unless namespaces are confined.
	SlotsPerNamespace int `json:"SlotsPerNamespace,omitzero"`
	Copies
	Nodes []NodeStatus `json:"Nodes"`
	Moves []Move       `json:"Moves"`
	// LatencyBounds go with each node's Requests.
	LatencyBounds []float64 `json:"LatencyBounds"`
}

// Copies says how well the slots are covered by live nodes.
type Copies struct {
	// SlotsShort lack a copy, and SlotsUnavailable a majority.
	Slots            int `json:"Slots"`
	SlotsShort       int `json:"SlotsShort"`
	SlotsUnavailable int `json:"SlotsUnavailable"`
	// CanLose is how many more nodes, whichever they are, can fail with every slot still in service.
	CanLose int `json:"CanLose"`
}

// NodeState sums a node up.
type NodeState string

// The states, of which a node has the first that fits.
const (
	RolledBack NodeState = "rolled back"
	StoodDown  NodeState = "stood down"
	Down       NodeState = "down"
	Halted     NodeState = "halted"
	ShutOut    NodeState = "shut out"
	Filling    NodeState = "filling"
	Behind     NodeState = "behind"
	CaughtUp   NodeState = "caught up"
)

// NodeStatus is one node of a Status.
type NodeStatus struct {
	NodeName
	PeerAddr string    `json:"PeerAddr"`
	Zone     string    `json:"Zone,omitempty"`
	State    NodeState `json:"State"`
	// Fate says why the node is losing its seats, if it is: it is leaving, replaced or dead.
	Fate string `json:"Fate,omitempty"`
	// Seats counts the seats that it has taken, and Homes those whose groups it leads from birth.
	Seats int `json:"Seats"`
	Homes int `json:"Homes"`
	Lag   Lag `json:"Lag"`
	// Figures is nil for a node that is down.
	*Figures
}

// Lag is how far the other nodes find a node to be behind.
type Lag struct {
	// Groups counts the groups in which it lacks an entry, up to raftgroup.MaxDebtsCounted.
	Groups int `json:"Groups"`
	// Seconds is the age of the oldest entry that it lacks.
	Seconds float64 `json:"Seconds"`
}

// NodeName identifies a node for people. The ID is text, since JSON's numbers are too short for it.
type NodeName struct {
	ID   string `json:"ID"`
	Addr string `json:"Addr"`
}

func (n NodeName) String() string { return cmp.Or(n.Addr, n.ID) }

// Move counts the seats on their way from one node to another.
type Move struct {
	// From is empty for seats that are being added, or rebuilt, from the other seats.
	From NodeName `json:"From"`
	To   NodeName `json:"To"`
	// Copying seats still belong to their old holder. Those TakingOver have changed hands.
	Copying    int `json:"Copying"`
	TakingOver int `json:"TakingOver"`
}

// Figures are what a node knows of itself. Counts run from its start.
type Figures struct {
	Version       string      `json:"Version"`
	Levels        peer.Levels `json:"Levels"`
	UptimeSeconds float64     `json:"UptimeSeconds"`
	AwakeGroups   int64       `json:"AwakeGroups"`
	// UnsureSeats counts the seats that hold an election for each waking, since the node has crashed and has yet to hear from their other holders.
	UnsureSeats int64 `json:"UnsureSeats"`
	// Locks counts the parts of transactions that are prepared here, and not yet resolved.
	Locks int `json:"Locks"`

	Wakes              int64 `json:"Wakes"`
	Elections          int64 `json:"Elections"`
	Syncs              int64 `json:"Syncs"`
	SnapshotsInstalled int64 `json:"SnapshotsInstalled"`
	CommitsDelayed     int64 `json:"CommitsDelayed"`
	CommitsRefused     int64 `json:"CommitsRefused"`
	Conflicts          int64 `json:"Conflicts"`

	// Certificates is nil for a node that has none.
	Certificates *Certificates `json:"Certificates,omitempty"`
	// Disk is nil for a node that keeps its data in memory.
	Disk     *Disk               `json:"Disk"`
	Requests map[string]Requests `json:"Requests"`
}

// Certificates describes the files that secure a node.
type Certificates struct {
	// Expiries has the end of its own, as "node", of its authority's, and of any other that it shows clients, as "client".
	Expiries map[string]time.Time `json:"Expiries"`
	// Trusted has a fingerprint of each authority that it trusts, and Authority is the one of them that has signed its own, if any has.
	Trusted   []string `json:"Trusted"`
	Authority string   `json:"Authority"`
}

// AuthorityCertificate is the authority's name among Certificates.Expiries.
const AuthorityCertificate = "authority"

// Disk is the space that a node's store takes, and what is left beside it.
type Disk struct {
	UsedBytes uint64 `json:"UsedBytes"`
	FreeBytes uint64 `json:"FreeBytes"`
	// HistoryBytes is about how much of UsedBytes is replaced versions and the log of changes. It leaves out the latest writes.
	HistoryBytes uint64 `json:"HistoryBytes"`
}

// Requests is what a node has answered of one method since it started.
type Requests struct {
	ByCode map[string]uint64 `json:"ByCode"`
	// ByLatency has a count for each of LatencyBounds, and then one for all that were slower.
	ByLatency []uint64 `json:"ByLatency"`
	Seconds   float64  `json:"Seconds"`
}

// Database is a database of a project. The default one has an empty name.
type Database struct {
	Project  string `json:"Project"`
	Database string `json:"Database"`
}
