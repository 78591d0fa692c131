package workload

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/kindred-db/kindred/internal/base/sched"
	"github.com/kindred-db/kindred/internal/testkit/history"
	"github.com/kindred-db/kindred/internal/testkit/workload/db"
)

// Config describes a run. Fields after Duration may be left zero.
type Config struct {
	Workload history.Workload
	DB       db.DB
	// Feeds is needed only by the mirror.
	Feeds db.Feeds
	Nodes int
	// Duration is how long clients work.
	Duration time.Duration

	// Firestore says that the cluster is in that mode, whose promises a workload may then test too.
	Firestore bool
	// TTL says that the cluster has a TTL policy on db.ExpiryProperty of RebirthKind, and that Heal makes its clocks agree.
	TTL bool
	// Clients is how many work at once, spread over the nodes. The default is three a node.
	Clients int
	// Pause is a client's mean rest between operations. The default is 10 ms.
	Pause time.Duration
	// Timeout bounds an operation. The default is 2 s.
	Timeout time.Duration
	// Settle bounds each wait for a healthy cluster to serve or converge. The default is a minute.
	Settle time.Duration
	// LagEvery is how often replication lag is sampled. The default is never.
	LagEvery time.Duration

	// Until, if set, keeps the clients working past Duration until it is closed.
	Until <-chan struct{}

	// Started is called once every node has committed something, with the scheduler's
	// time from which the history counts. Faults should begin then. It must not block.
	Started func(origin time.Duration)
	// Heal is called once the clients have stopped. It must end every fault, and then wait until
	// no lock is left: under one, a new root may hide whose key no client was told.
	Heal func() error
}

// Run sets a workload up, runs its clients, heals the cluster and reads its final
// state. It must be called from one of the scheduler's tasks. An error means that
// the run could not be made; what the cluster did wrong is for a checker to find.
// There is a history whenever clients have run, even beside an error.
func Run(ctx context.Context, s sched.Scheduler, config Config) (*history.History, error) {
	at := slices.IndexFunc(definitions, func(d definition) bool { return d.name == config.Workload })
	if at < 0 {
		return nil, fmt.Errorf("there is no workload %q; choose from %v", config.Workload, Names(true))
	}
	config.Clients = cmp.Or(config.Clients, 3*config.Nodes)
	config.Pause = cmp.Or(config.Pause, 10*time.Millisecond)
	config.Timeout = cmp.Or(config.Timeout, 2*time.Second)
	config.Settle = cmp.Or(config.Settle, time.Minute)
	r := &run{Config: config, ctx: ctx, sched: s, kind: definitions[at].kind}
	r.history = &history.History{Workload: config.Workload, Nodes: config.Nodes}

	for node := range r.Nodes {
		if err := r.awaitCommit(node); err != nil {
			return nil, fmt.Errorf("%s took no write before the run: %w", history.NodeName(node), err)
		}
	}
	step := definitions[at].setup(r)
	r.origin = s.Now()
	if r.Started != nil {
		r.Started(r.origin)
	}
	r.work(step)
	if r.Heal != nil {
		if err := r.Heal(); err != nil {
			return r.history, fmt.Errorf("heal the cluster: %w", err)
		}
	}
	r.finish()
	for _, do := range r.afterwards {
		do()
	}
	return r.history, ctx.Err()
}

// run is what the clients of one run share.
type run struct {
	Config
	ctx    context.Context
	sched  sched.Scheduler
	kind   string
	origin time.Duration
	tokens atomic.Int64
	// A workload may add tasks that are repeated beside its clients, and some to follow the final read.
	besides, afterwards []func()

	mu        sync.Mutex
	history   *history.History
	lastStamp time.Duration
}

// work runs the clients, and returns when they have all stopped.
func (r *run) work(step func(*client)) {
	tasks := r.besides
	for id := range r.Clients {
		c := &client{run: r, id: id, node: id % r.Nodes}
		tasks = append(tasks, func() {
			step(c)
			r.sleep(time.Duration(r.sched.Random() % uint64(2*r.Pause)))
		})
	}
	if r.LagEvery > 0 {
		tasks = append(tasks, lagTasks(r)...)
	}
	var running atomic.Int64
	running.Store(int64(len(tasks)))
	stopped := r.sched.NewSignal()
	for _, task := range tasks {
		r.sched.Go(func() {
			for r.ctx.Err() == nil && (r.elapsed() < r.Duration || r.prolonged()) {
				task()
			}
			running.Add(-1)
			stopped.Notify()
		})
	}
	for running.Load() > 0 {
		_ = stopped.Wait(context.Background(), sched.Forever) // Nothing can end this wait early.
	}
}

func (r *run) prolonged() bool {
	select {
	case <-r.Until:
		return false
	default:
		return r.Until != nil
	}
}

func (r *run) elapsed() time.Duration { return r.sched.Now() - r.origin }

// stamp is the time for the history. A coarse or simulated clock stands still
// between events, so it is nudged to keep their order.
func (r *run) stamp() time.Duration {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.lastStamp = max(r.elapsed(), r.lastStamp+1)
	return r.lastStamp
}

func (r *run) add(ops ...history.Op) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.history.Ops = append(r.history.Ops, ops...)
}

// token returns a positive number that the run has not used before.
func (r *run) token() int64 { return r.tokens.Add(1) }

// intN returns a random number from 0 to n-1.
func (r *run) intN(n int) int { return int(r.sched.Random() % uint64(n)) }

// choose returns count of the items, in random order. It reorders items.
func choose[T any](r *run, items []T, count int) []T {
	for i := range count {
		j := i + r.intN(len(items)-i)
		items[i], items[j] = items[j], items[i]
	}
	return items[:count]
}

// sleep may end early: every loop around it watches the context.
func (r *run) sleep(d time.Duration) { _ = sched.Sleep(r.ctx, r.sched, d) }

// together runs some tasks at once, and waits for them.
func (r *run) together(n int, task func(i int)) {
	_ = sched.Parallel(r.sched, n, func(i int) error { // No task fails.
		task(i)
		return nil
	})
}

// within calls f with a context that ends after d.
func (r *run) within(d time.Duration, f func(context.Context) error) error {
	ctx, cancel := r.sched.WithTimeout(r.ctx, d)
	defer cancel()
	return f(ctx)
}

// key is the root key of the workload's kind with the given number.
func (r *run) key(n int) string { return fmt.Sprintf("%s/%d", r.kind, n) }
