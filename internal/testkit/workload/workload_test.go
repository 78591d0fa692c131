package workload_test

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"

	"github.com/kindred-db/kindred/internal/base/sched"
	"github.com/kindred-db/kindred/internal/testkit/checker"
	"github.com/kindred-db/kindred/internal/testkit/history"
	"github.com/kindred-db/kindred/internal/testkit/workload"
	"github.com/kindred-db/kindred/internal/testkit/workload/db"
)

// runOn runs a workload against the model, on a fake clock.
func runOn(t *testing.T, f flaw, config workload.Config) (h *history.History) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		m := &model{flaw: f}
		config.DB, config.Feeds, config.Nodes = db.Direct(func(int) pb.DatastoreServer { return m }), m.feed, 3
		var err error
		if h, err = workload.Run(t.Context(), sched.Real{}, config); err != nil {
			t.Fatal(err)
		}
	})
	return h
}

func TestASoundDatabasePasses(t *testing.T) {
	for _, name := range workload.Names(true) {
		h := runOn(t, "", workload.Config{Workload: name, Firestore: true, Duration: 2 * time.Second, LagEvery: 100 * time.Millisecond})
		if v := checker.Check(h, checker.Limits{}); v.Status != checker.Valid {
			t.Errorf("%s: %s", name, v)
		}
		if len(h.Lags) == 0 {
			t.Errorf("%s: no lag was sampled", name)
		}
	}
}

func TestEachFlawIsCaught(t *testing.T) {
	for f, catchers := range map[flaw][]history.Workload{
		staleReads:     {history.Register, history.Rebirth, history.ListAppend, history.StrongGlobal},
		noSnapshots:    {history.Bank},
		backdated:      {history.SilentLeader},
		reversed:       {history.Reversal},
		writeSkew:      {history.ListAppend},
		lostCommits:    {history.Set, history.Bank, history.UniqueIDs},
		reusedIDs:      {history.UniqueIDs},
		noDeduplicate:  {history.Resend},
		carelessAbort:  {history.Global, history.Resend},
		carelessUndo:   {history.Resend},
		ignoredQueries: {history.Predicate},
		feedSkips:      {history.Mirror},
		feedRepeats:    {history.Mirror},
		feedTears:      {history.Mirror},
		feedMerges:     {history.Mirror},
		feedEchoes:     {history.Mirror},
	} {
		for _, name := range catchers {
			t.Run(fmt.Sprintf("%s/%s", f, name), func(t *testing.T) {
				h := runOn(t, f, workload.Config{Workload: name, Duration: time.Second, Clients: 16, Pause: 2 * time.Millisecond})
				if v := checker.Check(h, checker.Limits{}); v.Status != checker.Violated {
					t.Error(v)
				}
			})
		}
	}
}

func TestGroupsAreBornAndWokenToTheEnd(t *testing.T) {
	const duration = 8 * time.Second
	h := runOn(t, "", workload.Config{Workload: history.Register, Duration: duration})
	lastUse := map[string]time.Duration{}
	var born, woken int
	for _, op := range h.Ops {
		for _, e := range op.Writes {
			if last, used := lastUse[e.Key]; op.Invoke > duration*3/4 && !used {
				born++
			} else if op.Invoke > duration*3/4 && op.Invoke-last > time.Second {
				woken++
			}
			lastUse[e.Key] = op.Invoke
		}
	}
	if born == 0 || woken == 0 {
		t.Errorf("in the last quarter %d groups were born and %d woken", born, woken)
	}
}
