package changes

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"
	"time"

	"github.com/kindred-db/kindred/internal/base/sched"
	"github.com/kindred-db/kindred/internal/model/feed"
)

// Poster delivers changes to a handler, one at a time.
type Poster struct {
	URL string
	// Types are those of EventTypes to send.
	Types []string
	// Timeout bounds one attempt.
	Timeout time.Duration
	// Retrying, if set, is told of each attempt that fails.
	Retrying func(error)
}

// Post returns once the handler has accepted every event of a line, or ctx has ended.
func (p *Poster) Post(ctx context.Context, line feed.Line) error {
	for _, c := range line.Changes {
		for _, eventType := range []string{typeOf(c), written} {
			if !slices.Contains(p.Types, eventType) {
				continue
			}
			e, err := newEvent(line.Cluster, c, eventType)
			if err == nil {
				err = p.deliver(ctx, e)
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

func (p *Poster) deliver(ctx context.Context, e event) error {
	const firstPause, longestPause = 50 * time.Millisecond, 5 * time.Second
	for pause := firstPause; ; pause = min(2*pause, longestPause) {
		err := p.attempt(ctx, e)
		if err == nil {
			return nil
		}
		if ctx.Err() == nil && p.Retrying != nil {
			p.Retrying(fmt.Errorf("deliver the event for %s: %w", e.header.Get("Ce-Entity"), err))
		}
		if err := sched.Sleep(ctx, sched.Real{}, sched.Jitter(sched.Real{}, pause)); err != nil {
			return err
		}
	}
}

func (p *Poster) attempt(ctx context.Context, e event) error {
	ctx, cancel := context.WithTimeout(ctx, p.Timeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, p.URL, bytes.NewReader(e.body))
	if err != nil {
		return err
	}
	req.Header = e.header.Clone()
	// A redirect would turn the POST into a GET, whose success says nothing of the event.
	client := http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	resp, err := client.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	_, _ = io.CopyN(io.Discard, resp.Body, 64<<10) // This only keeps the connection for the next.
	if resp.StatusCode/100 != 2 {
		return fmt.Errorf("the handler answered %s", resp.Status)
	}
	return nil
}
