package checker

import (
	"maps"
	"slices"
	"strings"

	"github.com/kindred-db/kindred/internal/testkit/history"
)

// An account's values are its balance and its count of transfers.
const (
	balance = iota
	transfers
)

// branchesBalance demands that each branch sums to zero, in every audit and at the end.
func branchesBalance(c *checker) {
	for op := range c.ops {
		if op.Outcome != history.OK || op.Kind != history.Snapshot && op != c.final {
			continue
		}
		sums, accounts := map[string]int64{}, map[string][]string{}
		for _, account := range op.Reads {
			branch, _, _ := strings.Cut(account.Key, ".")
			sums[branch] += account.Value(balance)
			accounts[branch] = append(accounts[branch], account.Key)
		}
		for _, branch := range slices.Sorted(maps.Keys(sums)) {
			if sums[branch] != 0 {
				c.report("wrong total", by(op).on(accounts[branch]...), "the accounts of %s sum to %d, not 0", branch, sums[branch])
			}
		}
	}
}

// transfersCount finds what a total cannot: a whole transfer that was lost, repeated,
// missed by a later snapshot, or applied although it failed.
func transfersCount(c *checker) {
	byAccount := map[string][]*history.Op{}
	for w := range c.writes {
		byAccount[w.entity.Key] = append(byAccount[w.entity.Key], w.op)
	}
	for op := range c.ops {
		if op.Kind == history.FinalScan {
			continue
		}
		for _, account := range op.Reads {
			var least, most int64
			for _, transfer := range byAccount[account.Key] {
				if transfer.Outcome == history.OK && transfer.Complete < op.Invoke {
					least++
				}
				if transfer.Outcome != history.Failed && transfer.Invoke < op.Complete && transfer != op {
					most++
				}
			}
			if got := account.Value(transfers); got < least || got > most {
				c.report("wrong count", by(append(slices.Clip(byAccount[account.Key]), op)...).on(account.Key),
					"the last operation below saw %d transfers in %s, when there had been from %d to %d", got, account.Key, least, most)
			}
		}
	}
}
