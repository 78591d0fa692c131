package txn_test

import (
	"testing"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/model/entity"
	"github.com/kindred-db/kindred/placement"
	"github.com/kindred-db/kindred/txn"
)

func TestOnlyASingleUseCommitIsAtomicAcrossGroups(t *testing.T) {
	simulate(t, classic, func(r *rig) {
		c := r.at(0).Committer
		r.put(0, 1)
		r.fails(errOf(c.CommitSingleUse(r.ctx, r.mutations(upsert(2), insert(1)))), dberr.Exists)
		r.expect(1, 0, 2)

		out, err := c.CommitSingleUse(r.ctx, r.mutations(upsert(2), upsert(1)))
		r.ok(err)
		r.expect(1, int64(out.At), 1, 2)

		r.fails(errOf(c.CommitNonTransactional(r.ctx, r.mutations(upsert(3), insert(1)))), dberr.Exists)
		if r.version(1, txn.Consistency{}, 3) == 0 {
			t.Error("one group's refusal stopped another's write")
		}
	})
}

func TestTheCeilingAbortsCommitsButNotImports(t *testing.T) {
	simulate(t, placement.Settings{CommitRate: 0.001, CommitBurst: 1}, func(r *rig) {
		c, first := r.at(0).Committer, r.put(0, 1)
		r.fails(errOf(c.CommitNonTransactional(r.ctx, r.mutations(upsert(1)))), dberr.Aborted)
		r.fails(errOf(c.CommitSingleUse(r.ctx, r.mutations(upsert(2), upsert(1)))), dberr.Aborted)
		r.expect(1, first, 1)
		r.put(0, 2) // The failed commit gave this group's only turn back.
		r.ok(errOf(c.CommitImport(r.ctx, r.mutations(upsert(1)))))
	})
}

func TestWideReservationsAndImportsGoThroughTheGroupBudget(t *testing.T) {
	simulate(t, classic, func(r *rig) {
		c := r.at(0)
		var keys []entity.Key
		var sent []*pb.Mutation
		for i := range uint64(20) {
			keys = append(keys, key(entity.ScatteredID(1+i)))
			sent = append(sent, upsert(int64(1+i)))
		}
		groups, size := c.Committer.GroupBudget()
		r.ok(errOf(groups.Take(r.ctx, size)))
		r.fails(c.IDs.Reserve(r.ctx, keys), dberr.Exhausted)
		r.fails(errOf(c.Committer.CommitImport(r.ctx, r.mutations(sent...))), dberr.Exhausted)
		r.expect(0, 0, 1, 20)
		r.ok(c.IDs.Reserve(r.ctx, keys[:2]))

		groups.Give(size)
		r.ok(c.IDs.Reserve(r.ctx, keys))
		r.ok(errOf(c.Committer.CommitImport(r.ctx, r.mutations(sent...))))
		if used, _ := groups.Load(); used != 0 {
			t.Errorf("%d groups were not given back", used)
		}
	})
}
