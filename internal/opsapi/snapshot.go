package opsapi

import (
	"fmt"
	"time"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/base/wire"
	"github.com/kindred-db/kindred/internal/model/entity"
	"github.com/kindred-db/kindred/internal/model/index"
	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/placement"
)

// Selection names some entities. With no project it is all of them; an empty list leaves none out.
type Selection struct {
	Project    string   `json:"Project"`
	Database   string   `json:"Database"`
	Namespaces []string `json:"Namespaces"`
	Kinds      []string `json:"Kinds"`
	// ReadTime, if set, is the time for a snapshot to have, in place of the present.
	ReadTime time.Time `json:"ReadTime,omitzero"`
}

// Snapshot is a time at which the whole cluster can be read, and what the cluster was then.
// One of a project has only Cluster, At, Entities and the nodes' IDs and client addresses.
type Snapshot struct {
	Cluster  peer.ClusterID        `json:"Cluster"`
	At       hlc.Timestamp         `json:"At"`
	Settings placement.Settings    `json:"Settings,omitzero"`
	Indexes  []index.Definition    `json:"Indexes"`
	TTL      []placement.TTLPolicy `json:"TTL,omitempty"`
	// UnusedIDs is a counter above that of every ID allocated or imported.
	UnusedIDs uint64 `json:"UnusedIDs"`
	// Entities is about how many were selected.
	Entities int64 `json:"Entities"`
	// Nodes can all serve the snapshot's pages.
	Nodes []placement.Node `json:"Nodes,omitempty"`
}

// Name tells a backup from all others.
func (s Snapshot) Name() string { return fmt.Sprintf("%s@%d", s.Cluster, s.At) }

// Time returns At as a time of day.
func (s Snapshot) Time() time.Time { return time.UnixMicro(int64(s.At)).UTC() }

// WholeBackup names a backup that has been read back to its end.
type WholeBackup struct {
	Cluster string    `json:"Cluster"`
	At      time.Time `json:"At"`
}

// Scan asks for a page of a snapshot.
type Scan struct {
	Selection
	At hlc.Timestamp `json:"At"`
	// Reservations asks for reserved keys in place of entities.
	Reservations bool `json:"Reservations"`
	// From is the last page's Next, or empty.
	From []byte `json:"From"`
}

// Row is an entity, with its properties as they are stored.
type Row struct {
	Key        entity.Key
	Properties []byte
}

// Page is some rows in key order. There may be none, though more follow.
type Page struct {
	Rows []Row
	// Next is where the next page starts. It is empty after the last.
	Next []byte
}

// AppendWire implements peer.Binary.
func (p *Page) AppendWire(b []byte) []byte {
	b = wire.AppendBytes(b, p.Next)
	b = wire.AppendUint(b, len(p.Rows))
	for _, row := range p.Rows {
		b = wire.AppendBytes(b, row.Key)
		b = wire.AppendBytes(b, row.Properties)
	}
	return b
}

// ReadWire implements peer.Binary.
func (p *Page) ReadWire(r *wire.Reader) {
	p.Next = r.Bytes()
	p.Rows = nil
	for n := r.Count(); n > 0 && r.Err() == nil; n-- {
		p.Rows = append(p.Rows, Row{
			Key:        entity.Key(r.Bytes()),
			Properties: r.Bytes(),
		})
	}
}

const (
	// CallTime bounds one request of an import, an export or a backup.
	CallTime = 30 * time.Second
	// PinEvery is how often a reader calls PinPath, to keep its snapshot for as long as it likes.
	PinEvery = time.Minute
)

// ErrSnapshotLost is the answer to a Scan that comes too late.
var ErrSnapshotLost = dberr.Sentinel(dberr.Precondition, "opsapi.snapshot_lost", "for some entity groups, no live replica has history that far back; start again")
