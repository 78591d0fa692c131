// Package harness is what the examples share that is not their point: connecting, and measuring.
package harness

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"os/signal"
	"slices"
	"sync"
	"time"

	"cloud.google.com/go/datastore"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// Main runs an example with a client of the node that DATASTORE_EMULATOR_HOST names.
func Main(run func(context.Context, *datastore.Client) error) {
	log.SetFlags(0)
	// Without the variable, the client would go to Google's service.
	if os.Getenv("DATASTORE_EMULATOR_HOST") == "" {
		log.Fatal("start 'kindred dev', and set DATASTORE_EMULATOR_HOST=127.0.0.1:8081")
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	client, err := datastore.NewClient(ctx, "demo")
	if err == nil {
		err = errors.Join(run(ctx, client), client.Close())
	}
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

// Contended reports whether a write was refused for contention, with nothing written.
func Contended(err error) bool {
	return errors.Is(err, datastore.ErrConcurrentTransaction) || status.Code(err) == codes.Aborted
}

// Users is the number of users that a Trial has at once.
const Users = 8

// Trial measures one design. Each user writes, reads at once to look for that write, and starts again.
type Trial struct {
	Name string
	// Write returns the read to follow it.
	Write func(ctx context.Context) (Read, error)
}

// Read reports whether it saw the write before it.
type Read func(ctx context.Context) (seen bool, err error)

// Figures are the outcome of a Trial.
type Figures struct {
	Name                    string
	Written, Refused, Seen  int
	Elapsed                 time.Duration
	MedianWrite, MedianRead time.Duration
}

// Run counts the writes that end within the duration. As long again goes uncounted
// before it, so that the figures show a group's sustained rate and not its burst.
func (t Trial) Run(ctx context.Context, duration time.Duration) (Figures, error) {
	f := Figures{Name: t.Name, Elapsed: duration}
	var mu sync.Mutex
	var writes, reads []time.Duration
	from := time.Now().Add(duration)
	users, ctx := errgroup.WithContext(ctx)
	for range Users {
		users.Go(func() error {
			for time.Since(from) < duration {
				began, seen := time.Now(), false
				read, err := t.Write(ctx)
				wrote, refused := time.Now(), Contended(err)
				if err == nil {
					seen, err = read(ctx)
				}
				if err != nil && !refused {
					return fmt.Errorf("%s: %w", t.Name, err)
				}
				mu.Lock()
				switch at := wrote.Sub(from); {
				case at < 0 || at > duration:
				case refused:
					f.Refused++
				default:
					writes, reads = append(writes, wrote.Sub(began)), append(reads, time.Since(wrote))
					f.Written++
					if seen {
						f.Seen++
					}
				}
				mu.Unlock()
			}
			return nil
		})
	}
	err := users.Wait()
	f.MedianWrite, f.MedianRead = median(writes), median(reads)
	return f, err
}

func median(times []time.Duration) time.Duration {
	if len(times) == 0 {
		return 0
	}
	slices.Sort(times)
	return times[len(times)/2]
}

// Measure runs trials in turn, and prints a Markdown table.
func Measure(ctx context.Context, out io.Writer, duration time.Duration, trials ...Trial) error {
	fmt.Fprintln(out, "| Design | Writes a second | Refused | Next read saw the write | Median write | Median read |\n| --- | --- | --- | --- | --- | --- |")
	for _, t := range trials {
		f, err := t.Run(ctx, duration)
		if err != nil {
			return err
		}
		const precision = 100 * time.Microsecond
		fmt.Fprintf(out, "| %s | %.1f | %d | %d of %d | %v | %v |\n", f.Name, float64(f.Written)/f.Elapsed.Seconds(),
			f.Refused, f.Seen, f.Written, f.MedianWrite.Round(precision), f.MedianRead.Round(precision))
	}
	return nil
}
