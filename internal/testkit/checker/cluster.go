package checker

import "github.com/kindred-db/kindred/internal/testkit/history"

func noCrashes(c *checker) {
	for _, crash := range c.Crashes {
		c.report("crash", by(), "%s", crash)
	}
}

// attemptsAgree holds every definite answer about a transaction to the first.
func attemptsAgree(c *checker) {
	for op := range c.ops {
		var first *history.Attempt
		for _, a := range op.Attempts {
			switch {
			case a.Outcome == history.Unknown:
			case first == nil:
				first = &a
			case a.Outcome != first.Outcome:
				c.report("two outcomes", by(op), "one transaction was said both to have committed and to have written nothing")
			case a.Outcome == history.OK && a.Reply != first.Reply:
				c.report("two outcomes", by(op), "a resent commit got other results than the first")
			}
		}
	}
}

// clusterRecovers demands that after healing every node commits, and holds what strong reads see.
func clusterRecovers(c *checker) {
	recorded := map[history.Kind]int{}
	for op := range c.ops {
		if !op.Kind.IsFinal() {
			continue
		}
		recorded[op.Kind]++
		if op.Outcome != history.OK {
			c.report("no recovery", by(op).on(""), "%s still failed after the cluster had been healed", history.NodeName(op.Node))
		} else if op.Kind == history.FinalScan && c.final != nil {
			if keys := history.Differences(op.Reads, c.final.Reads); len(keys) > 0 {
				c.report("no convergence", by(op, c.final).on(keys[0]),
					"the replica at %s differs from strong reads on %d keys, such as %s", history.NodeName(op.Node), len(keys), keys[0])
			}
		}
	}
	if recorded[history.Progress] < c.Nodes || recorded[history.FinalScan] < c.Nodes || recorded[history.FinalRead] == 0 {
		c.doubt("the run ended before the final state of every node was read")
	}
}
