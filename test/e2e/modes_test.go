package e2e

import (
	"os"
	"strings"
	"testing"

	"github.com/kindred-db/kindred/internal/testkit/procs"
)

func TestTheLogNamesTheModeAndTheFlagsThatDidNotCount(t *testing.T) {
	t.Parallel()
	c := startProcesses(t, 3)
	logOf := func(n *procs.Node) string {
		check(t, n.WaitReady(deadline(t)))
		text, err := os.ReadFile(n.LogPath)
		check(t, err)
		return string(text)
	}
	founder := c.Node(0)
	expectWords(t, logOf(founder), "classic mode", "may be stale", "kindred config --mode firestore")

	_, err := founder.Run(deadline(t), "config", "--mode", "firestore", "--group-commit-rate", "5")
	check(t, err)
	check(t, founder.Stop(deadline(t)))
	check(t, founder.Start())
	restarted := logOf(founder)
	expectWords(t, restarted, "firestore mode")
	if strings.Contains(restarted, "differs") {
		t.Errorf("a node that was given no settings warns of them:\n%s", restarted)
	}

	joiner, err := c.Add("--mode", "classic", "--replication-factor", "5")
	check(t, err)
	expectWords(t, logOf(joiner), "kindred config --mode=classic", "flag=--replication-factor given=5 cluster=3")
}
