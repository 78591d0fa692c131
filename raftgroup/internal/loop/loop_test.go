package loop

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kindred-db/kindred/internal/base/sched"
)

// These tests run on real goroutines, so that the race detector sees each hand-over.

var errDisk = errors.New("the disk failed")

func runAll(work []func()) time.Duration {
	for _, do := range work {
		do()
	}
	return sched.Forever
}

// bubbled counts time from the start of a synctest bubble.
type bubbled struct {
	sched.Real
	began time.Time
}

func (b bubbled) Now() time.Duration { return time.Since(b.began) }

// start runs a loop until it is idle. stop returns what Run did.
func start(round Round) (l *Loop, stop func() error) {
	l = New(bubbled{began: time.Now()}, round)
	ctx, cancel := context.WithCancel(context.Background())
	result := make(chan error, 1)
	go func() { result <- l.Run(ctx) }()
	synctest.Wait()
	return l, func() error {
		cancel()
		return <-result
	}
}

// park starts a caller that no round finishes, and returns where its answer will come.
func park(ctx context.Context, l *Loop, abandon func(error)) <-chan error {
	answer := make(chan error, 1)
	go func() { answer <- l.Await(ctx, func(*Waiter) {}, abandon) }()
	synctest.Wait()
	return answer
}

// occupy has a caller run a round that lasts until release.
func occupy(l *Loop) (release func()) {
	gate := make(chan struct{})
	go l.PostBrief(func() { <-gate })
	synctest.Wait()
	return func() {
		close(gate)
		synctest.Wait()
	}
}

func want(t *testing.T, what string, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func TestWorkFromManyTasksNeedsNoLockAndKeepsItsOrder(t *testing.T) {
	for _, callers := range []int{1, quietCallers, 16} {
		synctest.Test(t, func(t *testing.T) {
			const each = 300
			l, stop := start(runAll)
			total := 0
			var tasks sync.WaitGroup
			for range callers {
				tasks.Go(func() {
					next := 0
					step := func(n int) func() {
						return func() {
							if n != next {
								t.Errorf("step %d ran in place of %d", n, next)
							}
							next++
							total++
						}
					}
					for n := 0; n < each; n += 3 {
						l.PostBrief(step(n))
						l.Post(step(n + 1))
						want(t, "Do", l.Do(t.Context(), func() error { step(n + 2)(); return nil }), nil)
					}
				})
			}
			tasks.Wait()
			want(t, "Run", stop(), nil)
			if total != callers*each || l.Arrivals() != uint64(total) {
				t.Errorf("%d arrived and %d ran, want %d", l.Arrivals(), total, callers*each)
			}
		})
	}
}

func TestWhatComesDuringACallersRoundSharesTheNext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var sizes []int
		l, stop := start(func(work []func()) time.Duration {
			sizes = append(sizes, len(work))
			return runAll(work)
		})
		sizes = nil
		release := occupy(l)
		for range 3 {
			l.PostBrief(func() {})
		}
		release()
		want(t, "Run", stop(), nil)
		if !slices.Equal(sizes, []int{1, 3}) {
			t.Errorf("the rounds had %v", sizes)
		}
	})
}

func TestTheLoopsTaskKeepsTheTimeThatACallersRoundAskedFor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rounds := make(chan int, 3)
		l, stop := start(func(work []func()) time.Duration {
			rounds <- len(work)
			if len(work) > 0 {
				return time.Hour
			}
			return sched.Forever
		})
		<-rounds
		l.PostBrief(func() {})
		if len(rounds) != 1 {
			t.Fatal("the caller did not run the round itself")
		}
		<-rounds
		began := time.Now()
		<-rounds
		if waited := time.Since(began); waited != time.Hour { // The bubble's time is exact.
			t.Errorf("the next round came after %v", waited)
		}
		want(t, "Run", stop(), nil)
	})
}

func TestACallerThatGivesUpReturnsOnlyOnceTheLoopHasLetGo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, stop := start(runAll)
		ctx, cancel := context.WithCancel(t.Context())
		var cause error
		answer := park(ctx, l, func(err error) { cause = err })
		release := occupy(l)
		cancel()
		synctest.Wait()
		if len(answer) > 0 {
			t.Fatal("it returned during a round")
		}
		release()
		want(t, "Await", <-answer, context.Canceled)
		want(t, "abandon", cause, context.Canceled)
		want(t, "Run", stop(), nil)
	})
}

func TestAnAnswerThatIsAheadOfGivingUpStands(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, stop := start(runAll)
		ctx, cancel := context.WithCancel(t.Context())
		release := occupy(l)
		answer := make(chan error, 1)
		go func() {
			answer <- l.Await(ctx, func(w *Waiter) { l.Finish(w, errDisk) }, func(error) { t.Error("finished work was abandoned") })
		}()
		cancel()
		synctest.Wait()
		release()
		want(t, "Await", <-answer, errDisk)
		want(t, "Run", stop(), nil)
	})
}

func TestStoppingWaitsForACallersRoundAndAnswersEveryone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, stop := start(runAll)
		answer := park(t.Context(), l, nil)
		release := occupy(l)
		stopped := make(chan error, 1)
		go func() { stopped <- stop() }()
		synctest.Wait()
		if len(stopped)+len(answer) > 0 {
			t.Fatal("it stopped during a round")
		}
		release()
		want(t, "Run", <-stopped, nil)
		want(t, "the waiter", <-answer, ErrStopped)
		want(t, "a later caller", l.Do(t.Context(), nil), ErrStopped)
	})
}

func TestARoundThatFailsTellsNobodyOfSuccess(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, stop := start(runAll)
		want(t, "Await", l.Await(t.Context(), func(w *Waiter) {
			l.Finish(w, nil)
			Must(errDisk)
		}, nil), ErrStopped)
		l.PostBrief(func() { t.Error("work ran after the failure") })
		want(t, "Run", stop(), errDisk)
	})
}

func TestAPanicThatItsCallerSurvivesStillStopsTheLoop(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, stop := start(runAll)
		answer := park(t.Context(), l, nil)
		func() {
			defer func() {
				if cause := recover(); cause != "a bug" {
					t.Errorf("the caller recovered %v", cause)
				}
			}()
			l.PostBrief(func() { panic("a bug") })
		}()
		want(t, "the waiter", <-answer, ErrStopped)
		want(t, "Run", stop(), errPanicked)
	})
}

func TestOnlyFramesAreDroppedWhenTooManyWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, stop := start(runAll)
		var ran string
		release := occupy(l)
		l.PostFrame(func() { ran += "large " }, maxFrameBytes+1)
		l.PostFrame(func() { ran += "dropped " }, 1)
		l.Post(func() { ran += "work " })
		release()
		l.PostFrame(func() { ran += "later" }, 1)
		want(t, "Run", stop(), nil)
		if ran != "large work later" {
			t.Errorf("ran %q", ran)
		}
	})
}
