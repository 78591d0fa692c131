package bench

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"
)

// ErrNoJob says that every record is leased.
var ErrNoJob = errors.New("no job is due; preload more records than there are workers")

// Contender is a Store that also runs transactions in its client's usual retry loop.
// They return ErrConflict if that gives up. A change may be called once for each attempt.
type Contender interface {
	Store
	// Transact is Update, with retries.
	Transact(ctx context.Context, ids []string, change func([]Record)) error
	// TransactOldest is Transact on the record with the earliest Updated, which is before due or else ErrNoJob.
	TransactOldest(ctx context.Context, due time.Time, change func([]Record)) error
}

const (
	workers     = 100
	hotAccounts = 10
	// leaseTime outlasts any run, so that no lease expires.
	leaseTime = 24 * time.Hour
)

// contention lists the workloads in which all clients want the same few records.
func contention() []Workload {
	all := []Workload{
		{Name: "hot-counter", About: "read and increment one counter", call: contend(increment)},
		{Name: "hot-queue", About: "lease the oldest job, and then finish it", call: contend(work)},
		{Name: "hot-transfer", About: "read and write two of ten accounts", call: contend(hotTransfer)},
	}
	for i := range all {
		all[i].Clients, all[i].Weight, all[i].Contended, all[i].Needs = workers, 1, true, Pessimistic
	}
	return all
}

func contend(step func(context.Context, *Bench, Contender) error) call {
	return func(ctx context.Context, c *client) error {
		s, ok := c.store.(Contender)
		if !ok {
			return errors.ErrUnsupported
		}
		return step(ctx, c.Bench, s)
	}
}

func increment(ctx context.Context, b *Bench, s Contender) error {
	err := s.Transact(ctx, []string{recordID(hotAccounts)}, func(counter []Record) { counter[0].Balance++ })
	if err == nil {
		b.increments.Add(1)
	}
	return err
}

func hotTransfer(ctx context.Context, _ *Bench, s Contender) error {
	accounts := rand.Perm(hotAccounts)
	return s.Transact(ctx, []string{recordID(uint64(accounts[0])), recordID(uint64(accounts[1]))}, pay)
}

// work takes the records for recurring jobs, each due at its Updated. A lease puts that off, and
// finishing sends the job to the back of the queue. It fails if two workers were given one job.
func work(ctx context.Context, b *Bench, s Contender) error {
	var id string
	// No two leases end together, and MongoDB keeps only milliseconds.
	expiry := b.loadedAt.Add(leaseTime + time.Duration(b.leases.Add(1))*time.Millisecond).Truncate(time.Millisecond)
	if err := s.TransactOldest(ctx, time.Now(), func(job []Record) { id, job[0].Updated = job[0].ID, expiry }); err != nil {
		return err
	}
	var held bool
	err := s.Transact(ctx, []string{id}, func(job []Record) { held, job[0].Updated = job[0].Updated.Equal(expiry), time.Now() })
	if err == nil && !held {
		return fmt.Errorf("job %s was leased to two workers at once", id)
	}
	return err
}
