package service

import (
	"bytes"
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/base/wire"
	"github.com/kindred-db/kindred/internal/kv"
	"github.com/kindred-db/kindred/internal/model/entity"
	"github.com/kindred-db/kindred/internal/model/index"
	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/placement"
	"github.com/kindred-db/kindred/raftgroup"
	"github.com/kindred-db/kindred/replica"
	"github.com/kindred-db/kindred/txn"
)

// Exports and backups read a snapshot a page at a time, in key order. No node keeps
// anything between pages, so any node can give the next, from any replicas.

// pageBytes is about how much one node reads for a page.
const pageBytes = 1 << 20

// Selection names some entities. With no project it is all of them; an empty list leaves none out.
type Selection struct {
	Project, Database string
	Namespaces, Kinds []string
}

// prefixes returns the starts of the selected keys, in order.
func (sel Selection) prefixes() ([]string, error) {
	if sel.Project == "" {
		return []string{""}, nil
	}
	p, err := entity.NewPartition(sel.Project, sel.Database, nil)
	if len(sel.Namespaces) == 0 {
		return []string{entity.DatabasePrefix(p.Project, p.Database)}, err
	}
	var prefixes []string
	for _, p.Namespace = range sel.Namespaces {
		prefixes = append(prefixes, p.Prefix())
	}
	slices.Sort(prefixes)
	return slices.Compact(prefixes), err
}

func (sel Selection) hasKind(kind string) bool {
	return len(sel.Kinds) == 0 || slices.Contains(sel.Kinds, kind)
}

// Snapshot is a time at which the whole cluster can be read, and what the cluster was then.
type Snapshot struct {
	Cluster  peer.ClusterID
	At       hlc.Timestamp
	Settings placement.Settings
	Indexes  []index.Definition
	// UnusedIDs is a counter above that of every ID allocated or imported.
	UnusedIDs uint64
	// Entities is about how many were selected.
	Entities int64
	// Nodes can all serve the snapshot's pages.
	Nodes []placement.Node `json:",omitempty"`
}

// Time returns At as a time of day.
func (s Snapshot) Time() time.Time { return time.UnixMicro(int64(s.At)).UTC() }

// Snapshot picks a time that follows every commit acknowledged so far.
func (s *Service) Snapshot(ctx context.Context, sel Selection) (Snapshot, error) {
	prefixes, err := sel.prefixes()
	if err = cmp.Or(err, s.opened(ctx)); err != nil {
		return Snapshot{}, err
	}
	how, err := s.txn.SnapshotAll(ctx)
	if err != nil {
		return Snapshot{}, err
	}
	catalog, err := s.Cluster.Latest(ctx)
	if err != nil {
		return Snapshot{}, err
	}
	snapshot := Snapshot{Cluster: catalog.Cluster, At: how.At, Settings: catalog.Settings, Indexes: catalog.Indexes.Declared, Nodes: catalog.Nodes}
	for _, prefix := range prefixes {
		kinds, err := s.usage(ctx, prefix, byKind)
		if err != nil {
			return Snapshot{}, err
		}
		for kind, u := range kinds {
			if sel.hasKind(kind) {
				snapshot.Entities += u.Entities
			}
		}
	}
	snapshot.UnusedIDs, err = s.txn.UnusedIDs(ctx)
	return snapshot, err
}

var errNoSnapshot = dberr.Invalidf("the time to read at is not a snapshot's")

// Hold keeps a snapshot readable. Its reader calls it every txn.HoldEvery.
func (s *Service) Hold(ctx context.Context, at hlc.Timestamp) error {
	if err := s.opened(ctx); err != nil {
		return err
	}
	if at <= 0 {
		return errNoSnapshot
	}
	return s.txn.Hold(ctx, at)
}

// Scan asks for a page of a snapshot.
type Scan struct {
	Selection
	At hlc.Timestamp
	// Reservations asks for reserved keys in place of entities.
	Reservations bool
	// From is the last page's Next, or empty.
	From []byte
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
	b = wire.AppendUint(wire.AppendBytes(b, p.Next), len(p.Rows))
	for _, row := range p.Rows {
		b = wire.AppendBytes(wire.AppendBytes(b, row.Key), row.Properties)
	}
	return b
}

// ReadWire implements peer.Binary.
func (p *Page) ReadWire(r *wire.Reader) {
	p.Next, p.Rows = r.Bytes(), nil
	for n := r.Count(); n > 0 && r.Err() == nil; n-- {
		p.Rows = append(p.Rows, Row{entity.Key(r.Bytes()), r.Bytes()})
	}
}

// scanPart asks a node for its rows of some slots in [From, End). A page with no Next reached End.
type scanPart struct {
	Scan
	End   []byte
	Slots slotSet
}

var scanCall = peer.Method[scanPart, Page]{Name: "replica.scan", Lane: peer.Calls}

// Scan returns a page.
func (s *Service) Scan(ctx context.Context, scan Scan) (page Page, err error) {
	// Clients' keys lie between these. The cluster's own start with a zero.
	const firstKey, pastKeys = "\x01", "\xff"
	prefixes, err := scan.prefixes()
	if err = cmp.Or(err, s.opened(ctx)); err != nil {
		return page, err
	}
	if scan.At <= 0 {
		return page, errNoSnapshot
	}
	for i, prefix := range prefixes {
		from, end := max(string(scan.From), prefix, firstKey), cmp.Or(string(kv.PrefixEnd([]byte(prefix))), pastKeys)
		if from >= end {
			continue
		}
		scan.From = []byte(from)
		err = s.covering(func(shares []share) (failed peer.NodeID, err error) {
			page, failed, err = s.scanShares(ctx, scanPart{Scan: scan, End: []byte(end)}, shares)
			return failed, err
		})
		if len(page.Next) == 0 && i+1 < len(prefixes) {
			page.Next = []byte(prefixes[i+1])
		}
		break
	}
	return page, err
}

// scanShares asks each node only as far as those before it got.
func (s *Service) scanShares(ctx context.Context, part scanPart, shares []share) (page Page, failed peer.NodeID, err error) {
	for _, sh := range shares {
		part.Slots = sh.slots
		got, err := scanCall.Call(ctx, s.Endpoint, sh.node, part)
		if err != nil {
			return Page{}, sh.node, err
		}
		if page.Rows = append(page.Rows, got.Rows...); len(got.Next) > 0 {
			page.Next, part.End = got.Next, got.Next
		}
	}
	if len(shares) > 1 {
		page.Rows = slices.DeleteFunc(page.Rows, func(row Row) bool { return string(row.Key) >= string(part.End) })
		slices.SortFunc(page.Rows, func(a, b Row) int { return cmp.Compare(a.Key, b.Key) })
	}
	return page, 0, nil
}

func (s *Service) serveScan(ctx context.Context, _ peer.NodeID, part scanPart) (page Page, err error) {
	layout, read := s.txn.Host.Layout(), 0
	mine := func(root entity.Key) bool { return part.Slots.has(layout.Index(raftgroup.ID(root))) }
	visit := func(key entity.Key, properties []byte) bool {
		if read >= pageBytes {
			page.Next = []byte(key)
			return false
		}
		read += len(key) + len(properties)
		if mine(key.Root()) && part.hasKind(key.Kind()) {
			page.Rows = append(page.Rows, Row{key, bytes.Clone(properties)})
		}
		return true
	}
	err = s.readSlots(ctx, txn.Consistency{At: part.At}, part.Slots, func(view *replica.View) error {
		if part.Reservations {
			return view.Reservations(string(part.From), string(part.End), visit)
		}
		return view.Entities(string(part.From), string(part.End), mine, visit)
	})
	return page, err
}
