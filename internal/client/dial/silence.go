package dial

import (
	"context"
	"errors"
	"time"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/base/sched"
)

// silenceTime is how long a node may leave a health check unanswered before a call to it is given up.
const silenceTime = 10 * time.Second

// WhileAlive returns a context that ends, with a cause, if the node falls silent. A call may rightly
// take minutes, so no deadline would do; but a frozen node keeps its connections open for ever.
func (t Target) WhileAlive(ctx context.Context) (context.Context, func()) {
	return t.whileAlive(ctx, silenceTime)
}

func (t Target) whileAlive(ctx context.Context, patience time.Duration) (context.Context, func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	go func() {
		for sched.Sleep(ctx, sched.Real{}, patience/4) == nil {
			if t.silentFor(ctx, patience) {
				cancel(dberr.New(dberr.Unavailable, "the node at %s has not answered for %v; the request may still take effect", t.Addr, patience))
			}
		}
	}()
	return ctx, func() { cancel(nil) }
}

// silentFor counts a refusal as an answer: a node that is shutting down still finishes its calls.
func (t Target) silentFor(ctx context.Context, patience time.Duration) bool {
	asking, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	return dberr.Is(t.askHealth(asking), dberr.Unavailable) && ctx.Err() == nil && errors.Is(asking.Err(), context.DeadlineExceeded)
}
