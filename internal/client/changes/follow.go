// Package changes is the client of the change feed. It follows one from node to node,
// keeps its position in a file, and delivers it as Google's CloudEvents.
package changes

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/base/sched"
	"github.com/kindred-db/kindred/internal/client/dial"
	"github.com/kindred-db/kindred/internal/model/feed"
	"github.com/kindred-db/kindred/internal/opsapi"
)

const (
	// silenceTime is how long a feed may send nothing before its node is taken for dead.
	silenceTime = 5 * time.Second
	// maxLine is past what the largest entity takes twice over, with every byte escaped.
	maxLine = 64 << 20
)

// Taker is given one or more whole lines, which are valid during the call, and the position of the last.
type Taker func(lines []byte, position string) error

// Read reads a feed from one node, until that fails.
func Read(ctx context.Context, node dial.Target, req feed.Request, take Taker) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	ctx, stop := node.WhileAlive(ctx)
	defer stop()
	body, err := node.Stream(ctx, http.MethodGet, opsapi.ChangesPath(url.PathEscape(req.Project))+"?"+req.Query(), "application/json", nil)
	if err != nil {
		return err
	}
	defer body.Close()
	silence := time.AfterFunc(silenceTime, func() { cancel(dberr.New(dberr.Unavailable, "the node at %s has fallen silent", node)) })
	defer silence.Stop()
	in := bufio.NewScanner(watched{body, silence})
	in.Buffer(make([]byte, 256<<10), maxLine)
	in.Split(wholeLines)
	for in.Scan() {
		if err := takeLines(node, in.Bytes(), take); err != nil {
			return err
		}
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return dberr.New(dberr.Unavailable, "the feed from %s broke off: %v", node, cmp.Or(in.Err(), io.EOF))
}

// watched runs a timer only while it waits, since a slow consumer is no sign of a dead node.
type watched struct {
	io.Reader
	silence *time.Timer
}

func (w watched) Read(p []byte) (int, error) {
	w.silence.Reset(silenceTime)
	defer w.silence.Stop()
	return w.Reader.Read(p)
}

// wholeLines splits off all the lines that have arrived, and never a part of one.
func wholeLines(data []byte, _ bool) (advance int, token []byte, _ error) {
	if n := bytes.LastIndexByte(data, '\n') + 1; n > 0 {
		return n, data[:n], nil
	}
	return 0, nil, nil
}

// takeLines passes lines on, but for an error, which can only be the last.
func takeLines(node dial.Target, lines []byte, take Taker) error {
	start := bytes.LastIndexByte(lines[:len(lines)-1], '\n') + 1
	if position := feed.PositionOf(lines[start:]); position != "" {
		return take(lines, position)
	}
	if start > 0 {
		if err := takeLines(node, lines[:start], take); err != nil {
			return err
		}
	}
	return cmp.Or(dial.Refusal(bytes.NewReader(lines[start:])), dberr.Invalidf("%s sent a line that is not a change feed's", node))
}

// Follower reads a feed, and goes on from where it was whenever a connection fails.
type Follower struct {
	// Pick returns the node to try next.
	Pick func(context.Context) (dial.Target, error)
	// It gives up after FirstPatience with no first line, or Patience with no later one.
	FirstPatience, Patience time.Duration
	// Retrying, if set, is told of each failure that it goes on after.
	Retrying func(error)
}

// takerError is never retried, whatever its kind.
type takerError struct{ error }

// Follow always ends with an error: the context's, the taker's, or one that no other try would mend.
func (f Follower) Follow(ctx context.Context, req feed.Request, take Taker) error {
	const firstPause, longestPause = 20 * time.Millisecond, time.Second
	heard, patience, pause := time.Now(), f.FirstPatience, firstPause
	for {
		node, err := f.Pick(ctx)
		if err == nil {
			err = Read(ctx, node, req, func(lines []byte, position string) error {
				if err := take(lines, position); err != nil {
					return takerError{err}
				}
				req.Since, heard, patience, pause = position, time.Now(), f.Patience, firstPause
				return nil
			})
		}
		if own, is := errors.AsType[takerError](err); is {
			return own.error
		}
		if ctx.Err() == nil && (!passing(err) || time.Since(heard) >= patience) {
			return err
		}
		if ctx.Err() == nil && f.Retrying != nil {
			f.Retrying(err)
		}
		if sched.Sleep(ctx, sched.Real{}, pause) != nil || ctx.Err() != nil {
			return context.Cause(ctx)
		}
		pause = min(2*pause, longestPause)
	}
}

func passing(err error) bool {
	return slices.Contains([]dberr.Kind{dberr.Unavailable, dberr.Exhausted, dberr.Deadline, dberr.Canceled, dberr.Unknown, dberr.Aborted}, dberr.From(err).Kind)
}

// AnyNode returns a Pick that starts with one node, and then takes turns among the others that this names.
func AnyNode(first dial.Target) func(context.Context) (dial.Target, error) {
	var known opsapi.Cluster
	turn := -1
	return func(ctx context.Context) (dial.Target, error) {
		turn = (turn + 1) % (1 + len(known.Nodes))
		node := first
		if turn > 0 {
			node.Addr = known.Nodes[turn-1].Addr
		}
		ctx, cancel := context.WithTimeout(ctx, silenceTime/2)
		defer cancel()
		cluster, err := dial.Call[opsapi.Cluster](ctx, node, http.MethodGet, opsapi.ClusterPath, struct{}{})
		switch {
		case turn > 0 && (err != nil || cluster.ID != known.ID):
			// A node's own address may mean nothing from here, or another cluster.
			return node, dberr.New(dberr.Unavailable, "no node of the cluster answers at %s", node)
		case err == nil:
			known = cluster
			known.Nodes = slices.DeleteFunc(known.Nodes, func(n opsapi.NodeName) bool { return n.Addr == first.Addr })
		}
		// A proxy names no nodes, and any other failure will come again from the feed.
		return node, nil
	}
}
