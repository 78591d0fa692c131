package sched

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// bubbled is Real on the made-up clock of package synctest.
type bubbled struct {
	Real
	start time.Time
}

func (b bubbled) Now() time.Duration { return time.Since(b.start) }

func inBubble(t *testing.T, test func(*testing.T, Scheduler)) {
	synctest.Test(t, func(t *testing.T) { test(t, bubbled{start: time.Now()}) })
}

func TestSignalKeepsOneNotification(t *testing.T) {
	inBubble(t, func(t *testing.T, s Scheduler) {
		signal := s.NewSignal()
		signal.Notify()
		signal.Notify()
		if err := signal.Wait(t.Context(), 0); err != nil {
			t.Errorf("the first wait: %v", err)
		}
		if err := signal.Wait(t.Context(), time.Second); !errors.Is(err, ErrTimeout) {
			t.Errorf("the second wait: %v", err)
		}
	})
}

func TestSleepEndsWithItsContext(t *testing.T) {
	inBubble(t, func(t *testing.T, s Scheduler) {
		ctx, cancel := s.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		if err := Sleep(ctx, s, time.Second); err != nil {
			t.Errorf("a short sleep: %v", err)
		}
		if err := Sleep(ctx, s, time.Hour); !errors.Is(err, context.DeadlineExceeded) || s.Now() != time.Minute {
			t.Errorf("a long sleep ended at %v: %v", s.Now(), err)
		}
	})
}

func TestCondWakesEveryWaiterThatIsReady(t *testing.T) {
	inBubble(t, func(t *testing.T, s Scheduler) {
		var cond Cond
		var level, woken atomic.Int64
		for _, wanted := range []int64{2, 1, 0, 1, 2} {
			s.Go(func() {
				if cond.Wait(t.Context(), s, Forever, func() bool { return level.Load() >= wanted }) == nil {
					woken.Add(1)
				}
			})
		}
		for _, want := range []int64{1, 3, 5} {
			synctest.Wait()
			if woken.Load() != want {
				t.Errorf("at level %d, %d have woken, want %d", level.Load(), woken.Load(), want)
			}
			level.Add(1)
			cond.Broadcast()
		}
	})
}

func TestCondHearsABroadcastDuringItsCheck(t *testing.T) {
	inBubble(t, func(t *testing.T, s Scheduler) {
		var cond Cond
		changed := false
		if err := cond.Wait(t.Context(), s, time.Second, func() bool {
			seen := changed
			changed = true
			cond.Broadcast()
			return seen
		}); err != nil {
			t.Error(err)
		}
	})
}

func TestCondTimesOutDespiteBroadcastsAndKeepsNoWaiter(t *testing.T) {
	inBubble(t, func(t *testing.T, s Scheduler) {
		var cond Cond
		tasks := NewTasks(s)
		defer tasks.Stop()
		tasks.Every(300*time.Millisecond, func(context.Context) { cond.Broadcast() })
		err := cond.Wait(t.Context(), s, time.Second, func() bool { return false })
		if !errors.Is(err, ErrTimeout) || s.Now() != time.Second || len(cond.waiters) != 0 {
			t.Errorf("ended at %v with %d waiters: %v", s.Now(), len(cond.waiters), err)
		}
	})
}

func TestEverySkipsWhatItOverruns(t *testing.T) {
	inBubble(t, func(t *testing.T, s Scheduler) {
		var steps []time.Duration
		tasks := NewTasks(s)
		tasks.Every(time.Second, func(context.Context) {
			steps = append(steps, s.Now())
			time.Sleep(1500 * time.Millisecond)
		})
		time.Sleep(5200 * time.Millisecond)
		tasks.Stop()
		if want := []time.Duration{time.Second, 3 * time.Second, 5 * time.Second}; !slices.Equal(steps, want) {
			t.Errorf("stepped at %v, want %v", steps, want)
		}
		if s.Now() != 6500*time.Millisecond {
			t.Errorf("Stop returned at %v, and not with the last step", s.Now())
		}
		if tasks.Go(func(context.Context) {}) {
			t.Error("a task started after Stop")
		}
	})
}

func TestParallelReturnsTheFirstErrorByIndex(t *testing.T) {
	inBubble(t, func(t *testing.T, s Scheduler) {
		err := Parallel(s, 3, func(i int) error {
			time.Sleep(time.Duration(3-i) * time.Second)
			if i == 0 {
				return nil
			}
			return fmt.Errorf("task %d", i)
		})
		if fmt.Sprint(err) != "task 1" || s.Now() != 3*time.Second {
			t.Errorf("returned at %v: %v", s.Now(), err)
		}
	})
}
