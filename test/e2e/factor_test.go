package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/kindred-db/kindred/internal/base/sched"
	"github.com/kindred-db/kindred/internal/testkit/checker"
	"github.com/kindred-db/kindred/internal/testkit/history"
	"github.com/kindred-db/kindred/internal/testkit/procs"
	"github.com/kindred-db/kindred/internal/testkit/workload"
	"github.com/kindred-db/kindred/internal/testkit/workload/db"
)

func TestFactorChangesWithNoClientError(t *testing.T) {
	c := startProcesses(t, 1)
	first := c.Node(0)
	_, err := first.Run(deadline(t), "config", "--group-commit-rate", "0")
	check(t, err)
	official, err := db.Dial(t.Context(), c.Addrs())
	check(t, err)
	defer official.Close()

	names := []history.Workload{history.Bank, history.ListAppend}
	histories, started, changed := make([]*history.History, len(names)), make(chan struct{}, len(names)), make(chan struct{})
	var clients errgroup.Group
	for i, name := range names {
		clients.Go(func() (err error) {
			histories[i], err = workload.Run(t.Context(), sched.Real{}, workload.Config{
				Workload: name, DB: official, Nodes: 1, Timeout: patience, Pause: 30 * time.Millisecond, Until: changed,
				Started: func(time.Duration) { started <- struct{}{} },
			})
			return err
		})
	}
	func() {
		defer close(changed)
		for range names {
			select {
			case <-started:
			case <-deadline(t).Done():
				t.Fatal("a workload did not start")
			}
		}
		for _, factor := range []int{3, 5, 3} {
			changeFactor(t, c, factor)
		}
	}()
	check(t, clients.Wait())

	log, err := os.ReadFile(c.Node(1).LogPath)
	check(t, err)
	expectWords(t, string(log), "still only one copy", "kindred config --replication-factor 3")
	for _, h := range histories {
		if verdict := checker.Check(h, checker.Limits{MinSuccesses: 10}); verdict.Status != checker.Valid {
			t.Errorf("%s: %s", h.Workload, verdict)
		}
		for _, op := range h.Ops {
			// Transactions conflict with each other, whatever the factor.
			if op.Error != "" && !strings.HasPrefix(op.Error, "Aborted") {
				t.Errorf("%s: a client was told %s", h.Workload, op.Error)
			}
		}
	}
	_, err = first.Run(deadline(t), "check")
	check(t, err)
}

// changeFactor first adds the nodes that a factor needs.
func changeFactor(t *testing.T, c *procs.Cluster, factor int) {
	t.Helper()
	first, change := c.Node(0), []string{"config", "--replication-factor", fmt.Sprint(factor)}
	for len(c.Nodes()) < factor {
		out, err := first.Run(deadline(t), change...)
		expectWords(t, fmt.Sprint(out, err), "needs as many nodes")
		joiner, err := c.Add()
		check(t, err)
		check(t, joiner.WaitHealthy(deadline(t)))
	}
	out, err := first.Run(deadline(t), change...)
	check(t, err)
	expectWords(t, out, "241 slots have yet to reach")
	out, err = first.Run(deadline(t), "status", "--wait", patience.String())
	check(t, err)
	expectWords(t, out, fmt.Sprint("replication factor ", factor), fmt.Sprint("Nodes that can still be lost: ", factor/2))
}
