package sweep

import (
	"context"
	"time"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/base/plural"
	"github.com/kindred-db/kindred/internal/base/sched"
	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/replica"
)

// purgeStage is something that every member does before any goes on to the next.
type purgeStage string

const (
	// takeFloor has leaders refuse what began before the purge, so that its outcomes can go.
	takeFloor purgeStage = "floor"
	// dropOutcomes and dropRecords change groups, on all their seats.
	dropOutcomes purgeStage = "outcomes"
	dropRecords  purgeStage = "records"
	// dropRows deletes the node's own history and logs.
	dropRows purgeStage = "rows"
	// scrubFiles rewrites the files in which deleted rows linger.
	scrubFiles purgeStage = "files"
)

// dropRows comes twice, since a state transfer may bring history from a node that has not had its turn.
var purgeStages = []purgeStage{takeFloor, dropOutcomes, dropRecords, dropRows, dropRows, scrubFiles}

type purgeOrder struct {
	Stage   purgeStage    `json:"Stage"`
	Catalog uint64        `json:"Catalog"`
	Floor   hlc.Timestamp `json:"Floor"`
}

var purgeCall = peer.Method[purgeOrder, struct{}]{Name: "sweep.purge", Lane: peer.Calls}

// purgee is a member's part in a purge.
type purgee struct {
	Config
	reclaimer *Reclaimer
}

func (p purgee) serve(ctx context.Context, _ peer.NodeID, order purgeOrder) (_ struct{}, err error) {
	if err = p.Member.Await(ctx, order.Catalog); err != nil {
		return struct{}{}, err
	}
	switch order.Stage {
	case takeFloor:
	case dropOutcomes:
		err = p.persist(ctx, func() error { return p.dropOutcomes(ctx, order.Floor) })
	case dropRecords:
		err = p.persist(ctx, func() error { return p.dropRecords(ctx, order.Floor) })
	case dropRows:
		err = p.persist(ctx, func() error { return p.dropRows(ctx, order.Floor) })
	case scrubFiles:
		if p.Scrub != nil {
			err = p.Scrub(ctx)
		}
	}
	return struct{}{}, err
}

// persist gives work a few seconds, in which groups fall asleep and nodes share what is settled.
func (p purgee) persist(ctx context.Context, work func() error) (err error) {
	for pause := 25 * time.Millisecond; ; pause *= 2 {
		if err = work(); err == nil || pause > 2*time.Second || sched.Sleep(ctx, p.Sched, pause) != nil {
			return err
		}
	}
}

// catchUp returns once this replica has all that was committed before the call, and no lock hides any of it.
func (p purgee) catchUp(ctx context.Context) error {
	const patience = 10 * time.Second
	ctx, cancel := p.Sched.WithTimeout(ctx, patience)
	defer cancel()
	how, err := p.Coordinator.GlobalReader.Snapshot(ctx)
	if err != nil {
		return err
	}
	return p.Coordinator.GlobalReader.Read(ctx, how, replica.Scope{}, func(*replica.View) error { return nil })
}

func (p purgee) dropOutcomes(ctx context.Context, floor hlc.Timestamp) error {
	if err := p.catchUp(ctx); err != nil {
		return err
	}
	groups, err := p.Replica.Unpurged(floor)
	if err != nil || len(groups) == 0 {
		return err
	}
	if err := p.Coordinator.History.PurgeOutcomes(ctx, groups, floor); err != nil {
		return err
	}
	return dberr.New(dberr.Unavailable, "it has yet to drop the outcomes of earlier commits")
}

func (p purgee) dropRecords(ctx context.Context, floor hlc.Timestamp) error {
	if err := p.catchUp(ctx); err != nil {
		return err
	}
	vacancy := p.Coordinator.History.Vacancy()
	vacancy.Floor = floor
	left, err := p.reclaimer.pass(ctx, vacancy, func(g replica.Empty) bool { return g.Since < floor })
	if err == nil && left > 0 {
		err = dberr.New(dberr.Unavailable, "%s still in use, and so keeps its root key", plural.Count(left, "empty entity group is", "empty entity groups are"))
	}
	return err
}

func (p purgee) dropRows(ctx context.Context, floor hlc.Timestamp) error {
	if err := p.Host.PurgeLogs(ctx, floor); err != nil {
		return err
	}
	if err := p.Host.Exclusively(ctx, p.Replica.PurgeFailedBuilds); err != nil {
		return err
	}
	return p.Replica.PurgeHistory(floor)
}
