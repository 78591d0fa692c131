package main

import (
	"os"
	"sync"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"
)

// withProgress runs work under a bar with its rate and time left, if standard error is a terminal.
// measure gives the work done and expected, in bytes or else entities. Zero expected is not known.
func withProgress[T any](title string, inBytes bool, measure func() (done, expected int64), work func() (T, error)) (T, error) {
	if !term.IsTerminal(int(os.Stderr.Fd())) {
		return work()
	}
	options := []progressbar.Option{
		progressbar.OptionSetWriter(os.Stderr), progressbar.OptionSetDescription(title), progressbar.OptionSetWidth(20),
		progressbar.OptionShowCount(), progressbar.OptionClearOnFinish(), progressbar.OptionShowBytes(inBytes), progressbar.OptionSetSpinnerChangeInterval(0),
	}
	if !inBytes {
		options = append(options, progressbar.OptionShowIts(), progressbar.OptionSetItsString("entities"))
	}
	finished := make(chan struct{})
	var drawing sync.WaitGroup
	drawing.Go(func() {
		var bar *progressbar.ProgressBar
		tick := time.Tick(200 * time.Millisecond)
		// A bar that cannot be drawn is no reason to stop the work.
		for {
			select {
			case <-finished:
				if bar != nil {
					_ = bar.Clear()
				}
				return
			case <-tick:
			}
			done, expected := measure()
			switch {
			case done == 0:
				continue
			case bar == nil && expected == 0:
				bar = progressbar.NewOptions64(-1, options...)
			case bar == nil:
				bar = progressbar.NewOptions64(expected, options...)
			}
			if expected > 0 {
				done = min(done, expected) // What is expected may be only an estimate.
			}
			_ = bar.Set64(done)
		}
	})
	defer drawing.Wait()
	defer close(finished)
	return work()
}
