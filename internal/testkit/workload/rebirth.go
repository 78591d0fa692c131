package workload

import (
	"time"

	"github.com/kindred-db/kindred/internal/testkit/history"
	"github.com/kindred-db/kindred/internal/testkit/workload/db"
)

// RebirthKind is the kind that the workload rebirth writes.
const RebirthKind = "Phoenix"

// rebirth creates, empties and recreates the same roots. Each has a turn, which mostly ends in a
// deletion or an expiry, and is then left for long enough to be reclaimed, but for a stray call to meet that.
func rebirth(r *run) func(*client) {
	const turn, turnsInCycle, rootsInTurn, cyclesInLife = 300 * time.Millisecond, 4, 3, 6
	return func(c *client) {
		turns, late := int(r.elapsed()/turn), r.elapsed()%turn > turn/2
		life, team := turns/(turnsInCycle*cyclesInLife), turns%turnsInCycle
		if r.intN(8) == 0 {
			team = r.intN(turnsInCycle)
		}
		key := r.key((life*turnsInCycle+team)*rootsInTurn + r.intN(rootsInTurn))
		value := history.Entity{Key: key, Values: []int64{r.token()}}
		if r.TTL {
			value.Tag = []string{history.Expired, history.Renewed}[r.intN(2)]
		}
		switch roll := r.intN(8); {
		case roll < 3:
			c.read(key)
		case roll < 4:
			c.transact(history.Txn, func(t *txn) ([]db.Mutation, error) {
				t.op.Writes = []history.Entity{value}
				return mutations(db.Put, t.op.Writes), t.get(key)
			})
		case late && !value.HasExpired():
			c.write(db.Put, history.Entity{Key: key})
		default:
			c.write(db.Put, value)
		}
	}
}
