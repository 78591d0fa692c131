package budget

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/base/sched"
)

func TestTakersWaitInOrderOrAreRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := New(sched.Real{}, "things", Limit{Size: 10, Queue: 2, Patience: time.Second})
		take := func(ctx context.Context, amount int) <-chan error {
			done := make(chan error, 1)
			go func() {
				_, err := b.Take(ctx, amount)
				done <- err
			}()
			synctest.Wait()
			return done
		}
		expect := func(why string, done <-chan error, refused bool, used, waiting int) {
			t.Helper()
			err := <-done
			synctest.Wait()
			if u, w := b.Load(); dberr.Is(err, dberr.Exhausted) != refused || u != used || w != waiting {
				t.Fatalf("%s: got %v, with %d used and %d waiting", why, err, u, w)
			}
		}

		expect("there is room", take(t.Context(), 6), false, 6, 0)
		large, little := take(t.Context(), 99), take(t.Context(), 1)
		expect("the queue is full", take(t.Context(), 1), true, 6, 2)
		b.Give(6)
		expect("more than there is takes it all", large, false, 10, 1)
		expect("patience runs out", little, true, 10, 0)

		b.Give(5)
		ctx, giveUp := context.WithCancel(t.Context())
		large, little = take(ctx, 9), take(t.Context(), 1)
		giveUp()
		expect("the caller gives up", large, true, 6, 0)
		expect("and the next moves up", little, false, 6, 0)
	})
}
