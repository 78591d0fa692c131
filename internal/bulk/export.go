package bulk

import (
	"cmp"
	"context"
	"fmt"
	"sync/atomic"
	"time"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"
	"golang.org/x/sync/errgroup"

	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/model/entity"
	"github.com/kindred-db/kindred/internal/opsapi"
)

// Pages visits the pages of a scan in order. It fetches ahead, and pins the snapshot however slow visit is.
func Pages(ctx context.Context, from Cluster, scan opsapi.Scan, visit func([]opsapi.Row) error) error {
	ctx, cancel := context.WithCancel(ctx)
	var tasks errgroup.Group
	project, at := scan.Project, scan.At
	pages := make(chan []opsapi.Row, 1)
	tasks.Go(func() error {
		keepPinned(ctx, from, project, at)
		return nil
	})
	tasks.Go(func() error {
		defer close(pages)
		for {
			page, err := from.Scan(ctx, scan)
			if err != nil {
				return fmt.Errorf("read the snapshot: %w", err)
			}
			select {
			case pages <- page.Rows:
			case <-ctx.Done():
				return ctx.Err()
			}
			scan.From = page.Next
			if len(page.Next) == 0 {
				return nil
			}
		}
	})
	var err error
	for rows := range pages {
		if err = visit(rows); err != nil {
			break
		}
	}
	cancel()
	return cmp.Or(err, tasks.Wait())
}

func keepPinned(ctx context.Context, from Cluster, project string, at hlc.Timestamp) {
	ticker := time.NewTicker(opsapi.PinEvery)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			_ = from.PinHistory(ctx, project, at) // One success in half an hour is enough; with none, a later page fails.
		case <-ctx.Done():
			return
		}
	}
}

// Export reads the selected entities, as of one instant, in key order.
type Export struct {
	opsapi.Selection
	// Expected is about how many there are, once that is known. Read and Bytes measure those passed on. Any goroutine may read them.
	Expected, Read, Bytes atomic.Int64

	snapshot opsapi.Snapshot
}

// Exported is what an export read.
type Exported struct {
	At    time.Time `json:"At"`
	Kinds Counts    `json:"Kinds"`
}

// Begin picks the instant, unless it has been picked.
func (x *Export) Begin(ctx context.Context, from Cluster) (err error) {
	if x.snapshot.At == 0 {
		x.snapshot, err = from.Snapshot(ctx, x.Selection)
		x.Expected.Store(x.snapshot.Entities)
	}
	return err
}

// Run gives each entity to write.
func (x *Export) Run(ctx context.Context, from Cluster, write func(*pb.Entity) error) (Exported, error) {
	if err := x.Begin(ctx, from); err != nil {
		return Exported{}, err
	}
	done := Exported{x.snapshot.Time(), Counts{}}
	return done, Pages(ctx, from, opsapi.Scan{Selection: x.Selection, At: x.snapshot.At}, func(rows []opsapi.Row) error {
		for _, row := range rows {
			e, err := entity.DecodeProperties(row.Properties)
			if err != nil {
				return fmt.Errorf("%s: %w", row.Key, err)
			}
			e.Key = row.Key.Proto()
			if err := write(e); err != nil {
				return err
			}
			done.Kinds[row.Key.Kind()]++
			x.Bytes.Add(int64(len(row.Key) + len(row.Properties)))
		}
		x.Read.Add(int64(len(rows)))
		return nil
	})
}
