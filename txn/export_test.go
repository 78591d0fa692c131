package txn

import "github.com/kindred-db/kindred/internal/base/budget"

// GroupBudget is the budget of groups being written, and its size.
func (c *Committer) GroupBudget() (*budget.Budget, int) { return c.admission.groups, groupLimit.Size }
