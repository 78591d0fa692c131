package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"
)

// verdict is in order from best to worst.
type verdict int

const (
	passed verdict = iota
	// incomplete is not a pass: something was not tried, or was cut short.
	incomplete
	failed
)

func (v verdict) String() string { return [...]string{"PASS", "INCOMPLETE", "FAIL"}[v] }

var errCutShort = errors.New("time ran out, or the run was interrupted")

func verdictOf(err error) verdict {
	switch {
	case err == nil:
		return passed
	case errors.Is(err, errCutShort):
		return incomplete
	}
	return failed
}

type phase struct {
	name string
	// share is how much it should take of the time that is left when it starts.
	share float64
	// run aims to finish by end, and says what it did.
	run func(ctx context.Context, end time.Time) (summary string, err error)
}

// runPhases runs every phase, one at a time since each uses all the cores, and returns the worst verdict.
func runPhases(ctx context.Context, out io.Writer, phases []phase) (worst verdict) {
	deadline, _ := ctx.Deadline()
	for _, p := range phases {
		start := time.Now()
		summary, err := p.run(ctx, start.Add(time.Duration(p.share*float64(deadline.Sub(start)))))
		fmt.Fprintf(out, "%s: %s: %s, in %v\n", p.name, verdictOf(err), summary, time.Since(start).Round(time.Second))
		if err != nil {
			fmt.Fprintf(out, "  %v\n", err)
		}
		worst = max(worst, verdictOf(err))
	}
	return worst
}

// repeat runs step once, and then for as long as twice the slowest so far would be done by end.
// It does not cut a step short to fill the time, since one that hangs would then look like any other.
func repeat(end time.Time, step func(i int) error) (done int, err error) {
	var slowest time.Duration
	for done == 0 || time.Until(end) > 2*slowest {
		start := time.Now()
		if err := step(done); err != nil {
			return done, err
		}
		slowest = max(slowest, time.Since(start))
		done++
	}
	return done, nil
}
