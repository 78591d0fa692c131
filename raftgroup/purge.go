package raftgroup

import (
	"context"
	"slices"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/raftgroup/internal/logstore"
	"github.com/kindred-db/kindred/raftgroup/internal/raftlog"
	"github.com/kindred-db/kindred/raftgroup/internal/seating"
)

var (
	errLogNeeded = dberr.New(dberr.Unavailable, "it keeps log entries for a replica that is behind")
	errCopying   = dberr.New(dberr.Unavailable, "it is receiving or dropping a copy of some data")
)

// PurgeLogs deletes the rows of the log entries stamped before a time. It fails while it needs any, or has rows that are no seat's.
func (h *Host) PurgeLogs(ctx context.Context, before hlc.Timestamp) error {
	old := func(e raftlog.Entry) bool { return len(e.Command()) > 0 && e.Stamp() < before }
	if err := h.loop.Do(ctx, func() error {
		if h.receiver.Busy() || slices.ContainsFunc(h.seats.Slots, func(s *seating.Local) bool { return s.Held.Stage != seating.Empty && !s.Serving }) {
			return errCopying
		}
		for _, g := range h.groups.awake {
			if g.Installing != 0 {
				return errCopying
			}
			if slices.ContainsFunc(g.Log.Entries, old) {
				return errLogNeeded
			}
		}
		h.flush()
		h.restartJournal()
		h.flush()
		return nil
	}); err != nil {
		return err
	}
	return logstore.ScanKept(h.config.Engine, func(e raftlog.Entry) error {
		if old(e) {
			return errLogNeeded
		}
		return nil
	})
}
