package service

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/kv"
	"github.com/kindred-db/kindred/internal/model/entity"
	"github.com/kindred-db/kindred/internal/node/service/cover"
	"github.com/kindred-db/kindred/internal/opsapi"
	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/raftgroup"
	"github.com/kindred-db/kindred/replica"
	"github.com/kindred-db/kindred/txn"
)

// Exports and backups read a snapshot a page at a time, in key order. No node keeps
// anything between pages, so any node can give the next, from any replicas.

// pageBytes is about how much one node reads for a page.
const pageBytes = 1 << 20

// prefixesOf returns the starts of the selected keys, in order.
func prefixesOf(sel opsapi.Selection) ([]string, error) {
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

func selectsKind(sel opsapi.Selection, kind string) bool {
	return len(sel.Kinds) == 0 || slices.Contains(sel.Kinds, kind)
}

// Snapshot picks a time that follows every commit acknowledged so far, unless the selection has its own.
func (s *Service) Snapshot(ctx context.Context, sel opsapi.Selection) (opsapi.Snapshot, error) {
	prefixes, err := prefixesOf(sel)
	if err = cmp.Or(err, s.opened(ctx)); err != nil {
		return opsapi.Snapshot{}, err
	}
	how := txn.Consistency{At: hlc.FromTime(sel.ReadTime)}
	if sel.ReadTime.IsZero() {
		how, err = s.txn.GlobalReader.Snapshot(ctx)
	} else {
		err = s.checkPast(ctx, sel.Project, how.At)
	}
	if err != nil {
		return opsapi.Snapshot{}, err
	}
	catalog, err := s.Cluster.Latest(ctx)
	if err != nil {
		return opsapi.Snapshot{}, err
	}
	snapshot := opsapi.Snapshot{Cluster: catalog.Cluster, At: how.At, Settings: catalog.Settings, Indexes: catalog.Indexes.Declared, TTL: catalog.TTL, Nodes: catalog.Nodes}
	for _, prefix := range prefixes {
		kinds, err := s.usage(ctx, prefix, byKind)
		if err != nil {
			return opsapi.Snapshot{}, err
		}
		for kind, u := range kinds {
			if selectsKind(sel, kind) {
				snapshot.Entities += u.Entities
			}
		}
	}
	snapshot.UnusedIDs, err = s.txn.IDs.UnusedIDs(ctx)
	return snapshot, err
}

var errNoSnapshot = dberr.Invalidf("the time to read at is not a snapshot's")

// PinHistory keeps a snapshot of one project or, for "", of all readable. Its reader calls it every opsapi.PinEvery.
func (s *Service) PinHistory(ctx context.Context, project string, at hlc.Timestamp) error {
	_, err := prefixesOf(opsapi.Selection{Project: project})
	if err = cmp.Or(err, s.opened(ctx)); err != nil {
		return err
	}
	if at <= 0 {
		return errNoSnapshot
	}
	if project == "" {
		s.backups.note(at, s.Sched.Now(), false)
	}
	if err = s.txn.History.Pin(ctx, project, at); errors.Is(err, replica.ErrNoHistory) {
		return opsapi.ErrSnapshotLost
	}
	return err
}

// scanPart asks a node for its rows of some slots in [From, End). A page with no Next reached End.
type scanPart struct {
	opsapi.Scan
	End   []byte      `json:"End"`
	Slots cover.Slots `json:"Slots"`
}

var scanCall = peer.Method[scanPart, opsapi.Page]{Name: "replica.scan", Lane: peer.Calls}

// Scan returns a page.
func (s *Service) Scan(ctx context.Context, scan opsapi.Scan) (page opsapi.Page, err error) {
	// Clients' keys lie between these. The cluster's own start with a zero.
	const firstKey, pastKeys = "\x01", "\xff"
	prefixes, err := prefixesOf(scan.Selection)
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
		err = s.covering(ctx, raftgroup.Everywhere, func(shares []cover.Share) (failed peer.NodeID, err error) {
			page, failed, err = s.scanShares(ctx, scanPart{Scan: scan, End: []byte(end)}, shares)
			return failed, err
		})
		if len(page.Next) == 0 && i+1 < len(prefixes) {
			page.Next = []byte(prefixes[i+1])
		}
		break
	}
	if errors.Is(err, replica.ErrNoHistory) {
		err = opsapi.ErrSnapshotLost
	}
	if scan.Project == "" {
		s.backups.note(scan.At, s.Sched.Now(), len(page.Next) == 0)
	}
	return page, err
}

// scanShares asks each node only as far as those before it got.
func (s *Service) scanShares(ctx context.Context, part scanPart, shares []cover.Share) (page opsapi.Page, failed peer.NodeID, err error) {
	for _, sh := range shares {
		part.Slots = sh.Slots
		got, err := scanCall.Call(ctx, s.Endpoint, sh.Node, part)
		if err != nil {
			return opsapi.Page{}, sh.Node, err
		}
		page.Rows = append(page.Rows, got.Rows...)
		if len(got.Next) > 0 {
			page.Next, part.End = got.Next, got.Next
		}
	}
	if len(shares) > 1 {
		page.Rows = slices.DeleteFunc(page.Rows, func(row opsapi.Row) bool { return string(row.Key) >= string(part.End) })
		slices.SortFunc(page.Rows, func(a, b opsapi.Row) int { return cmp.Compare(a.Key, b.Key) })
	}
	return page, 0, nil
}

func (s *Service) serveScan(ctx context.Context, _ peer.NodeID, part scanPart) (page opsapi.Page, err error) {
	mine, read := picker(part.Slots, s.host.Layout()), 0
	visit := func(key entity.Key, stored entity.Stored) bool {
		if read >= pageBytes {
			page.Next = []byte(key)
			return false
		}
		read += len(key) + len(stored.Properties)
		if mine(key.Root()) && selectsKind(part.Selection, key.Kind()) {
			page.Rows = append(page.Rows, opsapi.Row{Key: key, Properties: bytes.Clone(stored.Properties)})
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
