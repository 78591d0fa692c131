package tcpnet

import (
	"bufio"
	"cmp"
	"context"
	"runtime"
	"sync"
	"time"

	"github.com/kindred-db/kindred/internal/base/sched"
	"github.com/kindred-db/kindred/internal/peer"
)

const (
	// maxQueued is the backlog at which a link drops frames, well above the window of its senders.
	// One that finds room may be of any size.
	maxQueued = 64 << 20
	// frameOverhead keeps empty frames from being free.
	frameOverhead = 64
	// maxDirect is the largest frame that Send writes itself.
	maxDirect = 16 << 10

	minRedial = 10 * time.Millisecond
	maxRedial = 2 * peer.HeartbeatInterval

	// GreetingTime is how long a new node may have to wait to be dialled by those who knew an earlier one at its address.
	GreetingTime = 2 * maxRedial
)

var writers = sync.Pool{New: func() any { return bufio.NewWriterSize(nil, bufferSize) }}

// link carries one lane to and from one node. Frames run both ways on one
// connection, so that TCP's acknowledgements ride on replies.
type link struct {
	remote *remote
	lane   peer.Lane
	wake   chan struct{} // ends the wait before a redial

	mu sync.Mutex
	// conns holds the connections dialled by the node of lower ID and by the other.
	// When both dial at once, both write to the first, and the second lies idle.
	conns      [2]*conn
	queue      [][]byte
	queued     int
	cancelDial context.CancelFunc
	// writing is held by one Send or one drain, which owns the fields below it.
	writing bool

	scratch []byte
	company company
	redial  time.Duration
}

func (l *link) current() *conn { return cmp.Or(l.conns[0], l.conns[1]) }

func (l *link) send(frame []byte) {
	l.mu.Lock()
	c, idle := l.current(), !l.writing
	l.writing = true
	if idle && c != nil && c.tryWrite != nil && len(frame) <= maxDirect && !l.company.expected(time.Now()) {
		l.mu.Unlock()
		l.writeDirect(c, frame)
		return
	}
	if l.queued < maxQueued {
		l.queue = append(l.queue, frame)
		l.queued += len(frame) + frameOverhead
	}
	l.mu.Unlock()
	if idle {
		l.remote.net.spawn(l.drain)
	}
}

func (l *link) writeDirect(c *conn, frame []byte) {
	l.scratch = append(appendHeader(l.scratch[:0], frame), frame...)
	rest := l.scratch[c.tryWrite(l.scratch):]
	if len(rest) == 0 && l.finish(1) {
		return
	}
	l.remote.net.spawn(func() {
		if _, err := (patientWriter{c}).Write(rest); err != nil {
			l.drop(c)
		}
		l.drain()
	})
}

// finish gives up the right to write, unless frames are waiting.
func (l *link) finish(frames int) bool {
	l.company.wrote(frames, time.Now())
	l.mu.Lock()
	defer l.mu.Unlock()
	l.writing = len(l.queue) > 0
	return !l.writing
}

// drain writes the queue until it is empty. What cannot be written is dropped.
func (l *link) drain() {
	runtime.Gosched() // lets the rest of a burst join the queue
	w := writers.Get().(*bufio.Writer)
	defer writers.Put(w)
	for {
		c := l.connect()
		l.mu.Lock()
		frames := l.queue
		l.queue, l.queued = nil, 0
		l.mu.Unlock()
		if c != nil {
			w.Reset(patientWriter{c})
			if writeFrames(w, frames) != nil {
				l.drop(c)
			}
		}
		if l.finish(len(frames)) {
			return
		}
	}
}

// connect returns a connection, or nil after one failed attempt to make one.
func (l *link) connect() *conn {
	n := l.remote.net
	for {
		l.mu.Lock()
		c := l.current()
		l.mu.Unlock()
		if c != nil {
			l.redial = 0
			return c
		}
		wait := l.redial
		if wait == maxRedial {
			wait = sched.Real{}.ToNext(maxRedial)
		}
		if l.remote.address() == "" {
			wait = maxRedial // a handshake may be about to supply one
		}
		if !n.pause(wait, l.wake) {
			return nil
		}
		if !l.dial() {
			l.redial = min(max(2*l.redial, minRedial), maxRedial)
			return nil
		}
		l.redial = minRedial // in case the new connection is already dead
	}
}

// dial reports false if the attempt failed, and nothing came up to justify another.
func (l *link) dial() bool {
	n := l.remote.net
	ctx, cancel := context.WithCancel(n.closing)
	defer cancel()
	l.mu.Lock()
	l.cancelDial = cancel
	connected := l.current() != nil
	l.mu.Unlock()
	if connected {
		return true
	}
	c, err := l.remote.dial(ctx, &l.lane)
	if err != nil {
		return ctx.Err() != nil
	}
	l.adopt(c, n.self.Load().ID)
	return true
}

// adopt takes over a connection that has shaken hands.
func (l *link) adopt(c *conn, dialler peer.NodeID) {
	n, id := l.remote.net, l.remote.id
	slot := 1
	if dialler == min(id, n.self.Load().ID) {
		slot = 0
	}
	l.mu.Lock()
	old := l.conns[slot]
	l.conns[slot] = c
	l.mu.Unlock()
	if old != nil {
		old.Close()
	}
	signal(l.wake)
	n.spawn(func() {
		defer l.drop(c)
		if err := c.receive(func(frame []byte) { n.receive(id, l.lane, frame) }); isRefusal(err) {
			n.warn("dropped a damaged connection", id.String(), err)
		}
	})
}

func (l *link) drop(c *conn) {
	c.Close()
	l.mu.Lock()
	defer l.mu.Unlock()
	for i := range l.conns {
		if l.conns[i] == c {
			l.conns[i] = nil
		}
	}
}

// restarted gives up on the node's earlier runs, whose end may have gone unseen,
// and on a dial to where it used to be.
func (l *link) restarted(run int64, moved bool) {
	l.mu.Lock()
	conns := l.conns
	if moved && l.cancelDial != nil {
		l.cancelDial()
	}
	l.mu.Unlock()
	for _, c := range conns {
		if c != nil && c.theirs.From.Run != run {
			l.drop(c)
		}
	}
}
