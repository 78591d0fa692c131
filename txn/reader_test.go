package txn_test

import (
	"errors"
	"testing"
	"time"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/model/entity"
	"github.com/kindred-db/kindred/placement"
	"github.com/kindred-db/kindred/replica"
	"github.com/kindred-db/kindred/txn"
)

func TestAReadTimeSeesEarlierCommitsAndNoLaterOnes(t *testing.T) {
	simulate(t, classic, func(r *rig) {
		before := r.put(0, 1)
		how, err := r.at(1).Snapshots.Take(r.ctx, []entity.Key{key(1)})
		r.ok(err)
		r.put(2, 1)
		if got := r.version(1, how, 1); got != before {
			t.Errorf("read version %d, want %d", got, before)
		}
	})
}

func TestAClientMayReadOnlyInTheLastHour(t *testing.T) {
	simulate(t, classic, func(r *rig) {
		reader, now := r.at(0).Reader, hlc.Timestamp(r.put(0, 1))
		r.ok(reader.CheckReadTime(r.ctx, now.Add(-59*time.Minute)))
		r.ok(reader.CheckReadTime(r.ctx, now.Add(time.Second/2)))
		r.fails(reader.CheckReadTime(r.ctx, now.Add(time.Minute)), dberr.Invalid)
		if err := reader.CheckReadTime(r.ctx, now.Add(-61*time.Minute)); !errors.Is(err, replica.ErrNoHistory) {
			t.Errorf("a time over an hour ago gave %v", err)
		}
	})
}

func TestALongerHistoryGrowsFromWhenItWasSet(t *testing.T) {
	short := classic
	short.History = placement.Retention(time.Second)
	simulate(t, short, func(r *rig) {
		n, lost := r.Machines[0].Node, hlc.Timestamp(r.put(0, 1))
		r.World.Sleep(2 * time.Second)
		kept := r.put(0, 1)
		r.ok(errOf(n.Member.Update(r.ctx, func(c *placement.Catalog) error {
			c.ChangeSettings(classic, n.Clock.Now())
			return nil
		})))
		r.put(0, 1)
		r.World.Sleep(2 * time.Second)
		r.ok(r.at(1).Reader.CheckReadTime(r.ctx, hlc.Timestamp(kept)))
		if err := r.at(1).Reader.CheckReadTime(r.ctx, lost); !errors.Is(err, replica.ErrNoHistory) {
			t.Errorf("a time that the shorter history had given up gave %v", err)
		}
	})
}

func TestAGlobalReadGoesOnWithoutADeadNode(t *testing.T) {
	simulate(t, firestore, func(r *rig) {
		want := r.put(2, 1)
		r.CutPower(2)
		r.World.Sleep(2 * time.Second)
		global := r.at(0).GlobalReader
		how, err := global.Snapshot(r.ctx)
		r.ok(err)
		var got int64
		r.ok(global.Read(r.ctx, how, replica.Scope{}, versionInto(&got, key(1))))
		if absences := r.Catalog().Absences; got != want || len(absences) != 1 || !absences[0].Closed {
			t.Errorf("read version %d, want %d, under the absences %v", got, want, absences)
		}

		r.CutPower(1)
		r.World.Sleep(2 * time.Second)
		r.fails(errOf(global.Snapshot(r.ctx)), dberr.Unavailable)
	})
}

func TestOnlyPinnedHistoryOutlivesTheHour(t *testing.T) {
	simulate(t, classic, func(r *rig) {
		first := r.put(0, 1)
		at := hlc.Timestamp(first)
		r.put(0, 1)
		r.World.Sleep(40 * time.Minute)
		r.ok(r.at(0).History.Pin(r.ctx, project.Project, at))
		r.World.Sleep(30 * time.Minute)
		if got := r.version(1, txn.Consistency{At: at}, 1); got != first {
			t.Errorf("read version %d, want %d", got, first)
		}
		if err := r.at(0).History.Pin(r.ctx, "other", at); !errors.Is(err, replica.ErrNoHistory) {
			t.Errorf("pinning another project so late gave %v", err)
		}
	})
}
