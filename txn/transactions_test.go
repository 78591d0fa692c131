package txn_test

import (
	"context"
	"errors"
	"testing"
	"time"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/model/entity"
	"github.com/kindred-db/kindred/placement"
	"github.com/kindred-db/kindred/replica"
	"github.com/kindred-db/kindred/txn"
)

func TestAChangeToWhatWasReadAbortsATransaction(t *testing.T) {
	for _, settings := range []placement.Settings{classic, firestore} {
		simulate(t, settings, func(r *rig) {
			stale, sound := r.begin(1), r.begin(3)
			r.put(1, 1)
			r.fails(errOf(r.commit(0, stale, upsert(2))), dberr.Aborted)
			r.expect(2, 0, 2)
			r.ok(r.at(0).Transactions.Rollback(r.ctx, stale.Handle))
			r.ok(errOf(r.commit(0, sound, upsert(2))))
		})
	}
}

// cut is a txn.Instant.
func (r *rig) cut(ctx context.Context, _ []entity.Key, _ replica.Owner) (txn.Consistency, error) {
	return r.at(0).Snapshots.Take(ctx, nil)
}

func TestQueriesAreCheckedAtTheCommitTime(t *testing.T) {
	simulate(t, firestore, func(r *rig) {
		for _, same := range []bool{false, true} {
			var checkedAt hlc.Timestamp
			tx := r.begin()
			r.ok(tx.SawQuery(1, "", func(_ context.Context, how txn.Consistency) (bool, error) {
				checkedAt = how.At
				return same, nil
			}, r.cut))
			_, err := r.commit(0, tx, upsert(1))
			if same {
				r.ok(err)
				r.expect(1, int64(checkedAt), 1)
			} else {
				r.fails(err, dberr.Aborted)
				r.expect(1, 0, 1)
			}
		}
	})
}

// The older reads past the younger's lock, so the younger may not commit at the time that it had picked.
func TestAnOlderRivalPostponesOneThatIsCheckingItsQueries(t *testing.T) {
	simulate(t, firestore, func(r *rig) {
		older, younger := r.begin(), r.begin()
		r.ok(older.SawQuery(1, "", func(ctx context.Context, how txn.Consistency) (bool, error) {
			return true, r.at(0).Reader.Read(ctx, how, []entity.Key{key(2)}, func(*replica.View) error { return nil })
		}, r.cut))
		var first txn.Outcome
		r.ok(younger.SawQuery(1, "", func(context.Context, txn.Consistency) (_ bool, err error) {
			if first.At == 0 {
				first, err = r.commit(0, older, upsert(1))
			}
			return true, err
		}, r.cut))
		second, err := r.commit(0, younger, upsert(2))
		r.ok(err)
		if second.At <= first.At {
			t.Errorf("the younger committed at %d, and the older did not see it at %d", second.At, first.At)
		}
	})
}

// The younger's time is the higher only by its clock. It was checked before the older's, so it must be checked again.
func TestAPostponedCommitChecksAgainWhateverItsTime(t *testing.T) {
	simulate(t, firestore, func(r *rig) {
		older, younger := r.begin(), r.begin()
		var lagging txn.Consistency
		r.ok(older.SawQuery(1, "", func(ctx context.Context, how txn.Consistency) (bool, error) {
			return true, r.at(0).Reader.Read(ctx, how, []entity.Key{key(2)}, func(*replica.View) error { return nil })
		}, func(context.Context, []entity.Key, replica.Owner) (txn.Consistency, error) { return lagging, nil }))
		checks := 0
		r.ok(younger.SawQuery(1, "", func(_ context.Context, how txn.Consistency) (_ bool, err error) {
			checks++
			if checks == 1 {
				lagging.At = how.At - 1
				_, err = r.commit(0, older, upsert(1))
			}
			return true, err
		}, func(ctx context.Context, groups []entity.Key, committer replica.Owner) (txn.Consistency, error) {
			r.World.Sleep(time.Millisecond)
			return r.cut(ctx, groups, committer)
		}))
		r.ok(errOf(r.commit(0, younger, upsert(2))))
		if checks != 2 {
			t.Errorf("the younger checked its queries %d times", checks)
		}
	})
}

func TestACommitWithNoMutationsChecksWhatWasDeferred(t *testing.T) {
	simulate(t, classic, func(r *rig) {
		changed := func(context.Context, []replica.Read) (bool, error) { return false, nil }
		deferred, fetched := r.begin(), r.begin()
		r.ok(deferred.Defer([]replica.Read{{Key: key(1)}}, changed))
		r.ok(fetched.Defer([]replica.Read{{Key: key(1)}}, changed))
		fetched.Fetched([]replica.Read{{Key: key(1)}})
		r.fails(errOf(r.commit(0, deferred)), dberr.Aborted)
		r.ok(errOf(r.commit(0, fetched)))
	})
}

func TestAResentCommitGetsItsFirstOutcomeFromAnyNode(t *testing.T) {
	simulate(t, classic, func(r *rig) {
		tx := r.begin()
		first, again := r.mutations(insert(0), insert(0)), r.mutations(insert(0), insert(0))
		out, err := r.at(0).Transactions.Commit(r.ctx, tx.Handle, first)
		r.ok(err)
		r.CutPower(0)
		resent, err := r.at(1).Transactions.Commit(r.ctx, tx.Handle, again)
		if err != nil || resent.At != out.At || again[0].Key != first[0].Key || again[1].Key != first[1].Key {
			t.Errorf("the resend gave %s and %s at %d, with %v; want %s and %s at %d", again[0].Key, again[1].Key, resent.At, err, first[0].Key, first[1].Key, out.At)
		}
		r.fails(r.at(1).Transactions.Rollback(r.ctx, tx.Handle), dberr.Unknown)
	})
}

func TestOnceAnyNodeSaysAbortedNoneCanCommit(t *testing.T) {
	simulate(t, classic, func(r *rig) {
		tx := r.begin()
		r.fails(errOf(r.commit(1, tx, upsert(1), upsert(2))), dberr.Aborted)
		r.ok(r.at(2).Transactions.Rollback(r.ctx, tx.Handle))
		r.fails(errOf(r.commit(0, tx, upsert(1), upsert(2))), dberr.Aborted)
		r.expect(2, 0, 1, 2)
	})
}

func TestATransactionIsWholeWheneverItsCoordinatorDies(t *testing.T) {
	outcomes := map[bool]int{}
	for delay := 20 * time.Microsecond; delay < 50*time.Millisecond; delay += delay / 4 {
		simulate(t, classic, func(r *rig) {
			tx := r.begin()
			sent := []*pb.Mutation{upsert(1), upsert(2), upsert(3), upsert(4)}
			r.Machines[0].Process.Go(func() { _, _ = r.commit(0, tx, sent...) })
			r.World.Sleep(delay)
			r.CutPower(0)
			r.World.Sleep(5 * time.Second)
			out, err := r.commit(1, tx, sent...)
			if err != nil {
				r.fails(err, dberr.Aborted)
			}
			r.ok(r.Heal())
			r.expect(0, int64(out.At), 1, 2, 3, 4)
			outcomes[err == nil]++
		})
	}
	if len(outcomes) != 2 {
		t.Errorf("the crashes did not fall on both sides of the commit: %v", outcomes)
	}
}

func TestATransactionThatHasEndedCannotCommit(t *testing.T) {
	for name, end := range map[string]func(*rig, *txn.Transaction){
		"rolled back": func(r *rig, tx *txn.Transaction) { r.ok(r.at(0).Transactions.Rollback(r.ctx, tx.Handle)) },
		"malformed":   func(r *rig, tx *txn.Transaction) { r.at(0).Transactions.Fail(tx.Handle) },
		"abandoned":   func(r *rig, _ *txn.Transaction) { r.at(0).Transactions.Abandon(project.Project) },
		"idle":        func(r *rig, _ *txn.Transaction) { r.World.Sleep(65 * time.Second) },
		"retried": func(r *rig, tx *txn.Transaction) {
			r.ok(errOf(r.at(0).Transactions.Begin(r.ctx, txn.Options{Project: project.Project, Previous: tx.Encode()})))
		},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, classic, func(r *rig) {
				tx := r.begin()
				end(r, tx)
				r.fails(errOf(r.commit(0, tx, upsert(1))), dberr.Invalid)
				r.expect(1, 0, 1)
			})
		})
	}
}

func TestAStoppingNodeLetsOthersRollItsTransactionsBack(t *testing.T) {
	simulate(t, classic, func(r *rig) {
		tx := r.begin()
		r.ok(r.Machines[0].Node.Stop())
		r.CutPower(0)
		r.ok(r.Heal())
		r.ok(r.at(1).Transactions.Rollback(r.ctx, tx.Handle))
		if _, err := r.at(0).Transactions.Resume(tx.Handle); !errors.Is(err, txn.ErrCoordinatorGone) {
			t.Errorf("resuming it after the restart gave %v", err)
		}
	})
}
