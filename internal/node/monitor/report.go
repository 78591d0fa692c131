package monitor

import (
	"context"
	"fmt"

	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/base/hotspot"
	"github.com/kindred-db/kindred/internal/base/version"
	"github.com/kindred-db/kindred/internal/kv"
	"github.com/kindred-db/kindred/internal/opsapi"
	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/raftgroup"
)

// Report is a node's figures, and how far behind it each other node is.
type Report struct {
	// HistoryFrom is the time from which it can tell the past of all its groups.
	HistoryFrom hlc.Timestamp `json:"HistoryFrom"`
	opsapi.Figures
	Backlogs map[peer.NodeID]raftgroup.Backlog `json:"Backlogs"`
	// Catalog is the version in force.
	Catalog uint64 `json:"Catalog"`
	// ShortOfSpace is the node for whose lack of disk this one refuses commits.
	ShortOfSpace peer.NodeID `json:"ShortOfSpace,omitempty"`
	// CutOff says that some slot has no majority within this node's reach.
	CutOff bool `json:"CutOff,omitempty"`
}

var (
	reportCall  = peer.Method[struct{}, Report]{Name: "monitor.report", Lane: peer.Calls}
	backlogCall = peer.Method[struct{}, raftgroup.Backlog]{Name: "monitor.backlog", Lane: peer.Calls}
)

func (m *Monitor) serveReport(ctx context.Context, _ peer.NodeID, _ struct{}) (Report, error) {
	return m.Report(ctx)
}

func (m *Monitor) serveBacklog(ctx context.Context, from peer.NodeID, _ struct{}) (raftgroup.Backlog, error) {
	return m.host.Backlog(ctx, from)
}

// Report describes this node, and asks no other.
func (m *Monitor) Report(ctx context.Context) (Report, error) {
	catalog, err := m.catalog()
	if err != nil {
		return Report{}, err
	}
	counters := &m.host.Counters
	trouble := counters.Hot.Total()
	r := Report{Catalog: catalog.Version, Backlogs: map[peer.NodeID]raftgroup.Backlog{}, Figures: opsapi.Figures{
		Version: version.String(), Levels: m.endpoint.Self().Levels, UptimeSeconds: (m.sched.Now() - m.started).Seconds(), AwakeGroups: counters.Awake.Load(),
		UnsureSeats: counters.Unsure.Load(), Locks: m.replica.LockCount(),
		Wakes: counters.Wakes.Load(), Elections: counters.Campaigns.Load(), Syncs: counters.Syncs.Load(), SnapshotsInstalled: counters.Installs.Load(),
		CommitsDelayed: trouble[hotspot.Delayed], CommitsRefused: trouble[hotspot.Refused], Conflicts: trouble[hotspot.Conflicted],
		Requests: m.Traffic.read(),
	}}
	r.CutOff = !catalog.Slots.HasMajorities(m.endpoint.Up)
	r.HistoryFrom = m.replica.HistoryFrom()
	r.ShortOfSpace = m.shortOfSpace()
	if m.certificates != nil {
		r.Certificates = new(m.certificates())
	}
	if store, onDisk := m.engine.(interface {
		Usage() (used, free uint64, err error)
		SizeOf(...kv.Space) (uint64, error)
	}); onDisk {
		r.Disk = new(opsapi.Disk)
		if r.Disk.UsedBytes, r.Disk.FreeBytes, err = store.Usage(); err == nil {
			r.Disk.HistoryBytes, err = store.SizeOf(kv.History, kv.Changes)
		}
		if err != nil {
			return r, fmt.Errorf("measure the disk: %w", err)
		}
	}
	for _, id := range catalog.NodeIDs() {
		if id != m.endpoint.ID() {
			if r.Backlogs[id], err = m.host.Backlog(ctx, id); err != nil {
				return r, err
			}
		}
	}
	return r, nil
}
