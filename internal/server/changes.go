package server

import (
	"context"
	"net/http"
	"time"

	"github.com/kindred-db/kindred/internal/model/feed"
	"github.com/kindred-db/kindred/internal/node/service"
	"github.com/kindred-db/kindred/internal/opsapi"
	"github.com/kindred-db/kindred/internal/server/transport"
)

// heartbeatEvery is how often a feed sends a line with no changes, even while the cluster keeps it waiting.
const heartbeatEvery = 500 * time.Millisecond

// sendAt is the size at which encoded lines are sent, though more are ready.
const sendAt = 128 << 10

func (s *Server) changesRoute() transport.HTTPRoute {
	return transport.HTTPRoute{Route: transport.ChangesRoute, Pattern: "GET " + opsapi.ChangesPath("{project}"), Stream: s.streamChanges}
}

func (s *Server) streamChanges(out *transport.Lines, r *http.Request) error {
	req, err := feed.ParseRequest(r.PathValue("project"), r.URL.RawQuery)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	changes, start, err := s.Node.Service.OpenFeed(ctx, req)
	if err != nil {
		return err
	}
	// The first step comes before the response, so that a position which is too old gets a status of its own.
	first, err := changes.Next(ctx)
	if err != nil {
		return err
	}
	steps := readAhead(ctx, changes)
	defer func() {
		cancel()
		for range steps { // The node must not be stopped under a step.
		}
	}()
	w := &lineWriter{out: out, position: start}
	heartbeats := time.NewTicker(heartbeatEvery)
	defer heartbeats.Stop()
	if err = w.heartbeat(); err == nil {
		err = w.write(first)
	}
	for err == nil {
		select {
		case <-heartbeats.C:
			err = w.heartbeat()
		case step := <-steps:
			if err = step.err; err == nil {
				err = w.write(step.lines)
			}
		}
	}
	return err
}

type feedStep struct {
	lines []feed.Line
	err   error
}

// readAhead keeps one step ahead of the consumer, and no more. It closes the channel after an error.
func readAhead(ctx context.Context, changes *service.Feed) <-chan feedStep {
	steps := make(chan feedStep)
	go func() {
		defer close(steps)
		for step := (feedStep{}); step.err == nil; steps <- step {
			if step.err = ctx.Err(); step.err == nil {
				step.lines, step.err = changes.Next(ctx)
			}
		}
	}()
	return steps
}

// lineWriter sends a feed's lines. One that only moves the position waits for the next heartbeat.
type lineWriter struct {
	out      *transport.Lines
	encoder  feed.Encoder
	position feed.Position
	text     []byte
}

func (w *lineWriter) heartbeat() error {
	// Only one line ends what exists.
	w.position.Initial = w.position.Initial && !w.position.Whole()
	if err := w.add(feed.Line{Position: w.position}); err != nil {
		return err
	}
	return w.flush()
}

func (w *lineWriter) write(lines []feed.Line) error {
	for _, line := range lines {
		endsParts := !w.position.Whole()
		w.position = line.Position
		if len(line.Changes) == 0 && !endsParts {
			continue
		}
		if err := w.add(line); err != nil {
			return err
		}
	}
	return w.flush()
}

func (w *lineWriter) add(line feed.Line) (err error) {
	if w.text, err = w.encoder.Append(w.text, line); err != nil || len(w.text) < sendAt {
		return err
	}
	return w.flush()
}

func (w *lineWriter) flush() error {
	text := w.text
	if len(text) == 0 {
		return nil
	}
	w.text = text[:0]
	if cap(text) > 4*sendAt {
		w.text = nil
	}
	return w.out.Send(text)
}
