package shaped

import (
	"time"

	"github.com/kindred-db/kindred/internal/base/sched"
	"github.com/kindred-db/kindred/internal/peer"
)

const (
	// maxLineBytes bounds one line; frames past it are dropped.
	maxLineBytes = 2 * peer.MaxFrame
	// frameOverhead keeps empty frames from being free.
	frameOverhead = 64
)

// route is a stream of frames whose order is kept.
type route struct {
	path
	lane peer.Lane
}

// line holds a route's delayed frames, oldest first. It and its task exist only
// while it has frames.
type line struct {
	frames []delayed
	bytes  int
}

type delayed struct {
	due   time.Duration
	frame []byte
}

// hold takes over a frame that must wait, for its own delay or behind earlier
// frames. It reports false for one that can pass at once.
func (n *Network) hold(r route, frame []byte, delay time.Duration) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.isClosed {
		return true
	}
	l := n.lines[r]
	if l == nil {
		if delay <= 0 {
			return false
		}
		l = &line{}
		n.lines[r] = l
		n.held.Add(1)
		n.sched.Go(func() { n.drain(r, l) })
	}
	if size := len(frame) + frameOverhead; l.bytes+size <= maxLineBytes {
		l.frames = append(l.frames, delayed{n.sched.Now() + delay, frame})
		l.bytes += size
	}
	return true
}

func (n *Network) drain(r route, l *line) {
	for {
		next, ok := n.take(r, l)
		if !ok {
			return
		}
		if wait := next.due - n.sched.Now(); wait <= 0 || sched.Sleep(n.closing, n.sched, wait) == nil {
			n.pass(r, next.frame)
		}
	}
}

// take removes a line's first frame, or else the line itself.
func (n *Network) take(r route, l *line) (next delayed, ok bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if len(l.frames) == 0 || n.isClosed {
		delete(n.lines, r)
		if n.held.Add(-1) == 0 {
			n.drained.Notify()
		}
		return delayed{}, false
	}
	next, l.frames[0] = l.frames[0], delayed{}
	l.frames = l.frames[1:]
	l.bytes -= len(next.frame) + frameOverhead
	return next, true
}
