package demo

import (
	"context"
	"fmt"
	"sync"
	"time"

	"cloud.google.com/go/datastore"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

type greeting struct{ Text string }

// Design is how one way of keeping the guestbook did.
type Design struct {
	Written int `json:"Written"`
	Refused int `json:"Refused"`
	// PerSecond leaves out any opening burst.
	PerSecond float64 `json:"PerSecond"`
	// Missed counts the greetings that the first query after their write did not find.
	Missed             int     `json:"Missed"`
	LongestMissSeconds float64 `json:"LongestMissSeconds"`
}

func (d Design) misses() string {
	if d.Missed == 0 {
		return fmt.Sprintf("missed none of the %d", d.Written)
	}
	return fmt.Sprintf("missed %d of the %d at first, and found each within %s", d.Missed, d.Written, duration(d.LongestMissSeconds))
}

// guestbook is one design under load.
type guestbook struct {
	client *datastore.Client
	// parent is nil if each greeting is a root.
	parent *datastore.Key

	mu           sync.Mutex
	design       Design
	acknowledged []time.Time
}

// sign has the writers add greetings for a time, and looks for each one.
func sign(ctx context.Context, client *datastore.Client, parent *datastore.Key, writers int, length time.Duration, burst int) (Design, error) {
	b, end := &guestbook{client: client, parent: parent}, time.Now().Add(length)
	tasks, ctx := errgroup.WithContext(ctx)
	for writer := range writers {
		tasks.Go(func() error {
			for n := 0; n == 0 || time.Now().Before(end); n++ {
				text := fmt.Sprintf("Hello %d from writer %d to %v", n, writer, parent)
				if written, err := b.write(ctx, text); err != nil {
					return err
				} else if written {
					tasks.Go(func() error { return b.lookFor(ctx, text) })
				}
			}
			return nil
		})
	}
	err := tasks.Wait()
	b.design.Written = len(b.acknowledged)
	if b.design.Written > burst+1 {
		steady := b.acknowledged[burst:]
		b.design.PerSecond = float64(len(steady)-1) / steady[len(steady)-1].Sub(steady[0]).Seconds()
	}
	return b.design, err
}

func (b *guestbook) write(ctx context.Context, text string) (written bool, err error) {
	_, err = b.client.Put(ctx, datastore.IncompleteKey("Greeting", b.parent), &greeting{text})
	b.mu.Lock()
	defer b.mu.Unlock()
	switch status.Code(err) {
	case codes.OK:
		b.acknowledged = append(b.acknowledged, time.Now())
	case codes.Aborted:
		b.design.Refused++
	default:
		return false, fmt.Errorf("write a greeting: %w", err)
	}
	return err == nil, nil
}

func (b *guestbook) lookFor(ctx context.Context, text string) error {
	q, began := datastore.NewQuery("Greeting").FilterField("Text", "=", text), time.Now()
	if b.parent != nil {
		q = q.Ancestor(b.parent)
	}
	missed, err := await(ctx, b.client, q, 1)
	if missed {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.design.Missed++
		b.design.LongestMissSeconds = max(b.design.LongestMissSeconds, time.Since(began).Seconds())
	}
	return err
}
