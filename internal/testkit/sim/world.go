// Package sim is a simulated clock, network and disk. Everything in a World
// runs one task at a time, in an order that only its seed decides, so a seed
// replays a run exactly. Time passes only when every task is waiting.
package sim

import (
	"container/heap"
	"errors"
	"fmt"
	"iter"
	"math/rand/v2"
	"runtime/debug"
	"slices"
	"time"
)

// World is one simulation. It is not safe for concurrent use; separate worlds are independent.
type World struct {
	// Rand is the source of every choice.
	Rand *rand.Rand

	now       time.Duration
	events    eventHeap
	scheduled uint64
	current   *task
	processes []*Process
	failure   error
	trace     uint64
}

// NewWorld returns a world in which nothing has happened.
func NewWorld(seed uint64) *World {
	return &World{Rand: rand.New(rand.NewPCG(seed, 0x6b696e64726564)), now: time.Hour}
}

// Now is the true time, which no process can see.
func (w *World) Now() time.Duration { return w.now }

// Trace is a digest of when everything happened. Equal runs have equal traces.
func (w *World) Trace() uint64 { return w.trace }

// Between returns a random duration from least to most.
func (w *World) Between(least, most time.Duration) time.Duration {
	return least + time.Duration(w.Rand.Int64N(int64(most-least)+1))
}

// Chance returns true with probability p.
func (w *World) Chance(p float64) bool { return p > 0 && w.Rand.Float64() < p }

// Fail ends the run with an error. The first one stands.
func (w *World) Fail(err error) {
	if w.failure == nil {
		w.failure = err
	}
}

// After runs do, which must not wait, when d has passed.
func (w *World) After(d time.Duration, do func()) { w.push(event{at: w.now + d, do: do}) }

// maxEvents is far more than any sound run has waiting at once.
const maxEvents = 2_000_000

// Run runs main in a process of its own until it returns, a task panics, Fail is
// called or limit has passed. Then it ends every process.
func (w *World) Run(limit time.Duration, main func(p *Process) error) error {
	finished, end := false, w.now+limit
	p := w.NewProcess()
	p.Go(func() {
		if err := main(p); err != nil {
			w.Fail(err)
		}
		finished = true
	})
	for !finished && w.failure == nil {
		if len(w.events) == 0 || w.now > end {
			w.Fail(fmt.Errorf("the run did not end within %v of simulated time", limit))
			break
		}
		if len(w.events) > maxEvents {
			w.Fail(fmt.Errorf("over %d events are waiting: work is multiplying without end", maxEvents))
			break
		}
		e := heap.Pop(&w.events).(event)
		w.now = e.at
		if e.do != nil {
			w.guard(nil, e.do)
		} else if e.task.wait == e.wait {
			w.resume(e.task)
		}
	}
	for _, p := range w.processes {
		p.Kill()
	}
	return w.failure
}

type event struct {
	at    time.Duration
	order uint64
	// An event either runs do, or ends one wait of a task.
	do   func()
	task *task
	wait uint64
}

type eventHeap []event

func (h eventHeap) Len() int      { return len(h) }
func (h eventHeap) Swap(i, j int) { h[i], h[j] = h[j], h[i] }
func (h eventHeap) Less(i, j int) bool {
	return h[i].at < h[j].at || (h[i].at == h[j].at && h[i].order < h[j].order)
}
func (h *eventHeap) Push(e any) { *h = append(*h, e.(event)) }
func (h *eventHeap) Pop() any {
	e := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return e
}

func (w *World) push(e event) {
	w.scheduled++
	e.order = w.scheduled
	heap.Push(&w.events, e)
}

// task is a coroutine.
type task struct {
	process *Process
	next    func() (struct{}, bool)
	stop    func()
	yield   func(struct{}) bool
	// wait numbers the task's waits, so that a stale event cannot end a later one.
	wait uint64
	ctx  *simContext
}

var errKilled = errors.New("the process was killed")

// guard makes a panic the run's failure, so that it is reported with its seed.
// Events need it too, since delivering a frame can run a node's code.
func (w *World) guard(p *Process, run func()) {
	defer func() {
		if cause := recover(); cause != nil && (p == nil || !p.dead) {
			w.Fail(fmt.Errorf("panic: %v\n%s", cause, debug.Stack()))
		}
	}()
	run()
}

func (w *World) spawn(p *Process, run func()) {
	t := &task{process: p}
	t.next, t.stop = iter.Pull(func(yield func(struct{}) bool) {
		t.yield = yield
		w.guard(p, run)
	})
	p.tasks = append(p.tasks, t)
	w.wakeSoon(t)
}

// wakeSoon ends a task's wait after a moment, whose length shuffles the tasks that are ready.
func (w *World) wakeSoon(t *task) { w.wakeAfter(t, w.Between(time.Microsecond, 40*time.Microsecond)) }

func (w *World) wakeAfter(t *task, d time.Duration) {
	w.push(event{at: w.now + d, task: t, wait: t.wait})
}

func (w *World) resume(t *task) {
	p := t.process
	if p.dead {
		return
	}
	if p.thawAt > w.now {
		w.wakeAfter(t, p.thawAt-w.now+w.Between(0, time.Millisecond))
		return
	}
	w.trace = (w.trace ^ uint64(w.now)) * 1099511628211
	t.wait++
	w.current = t
	if _, alive := t.next(); !alive {
		p.tasks = slices.DeleteFunc(p.tasks, func(other *task) bool { return other == t })
	}
	w.current = nil
}
