package peer

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/kindred-db/kindred/internal/base/calltrace"
	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/base/sched"
	"github.com/kindred-db/kindred/internal/base/wire"
)

// ErrDown means that the node called is out of reach, never one that it called in turn. It may have run the call.
var ErrDown = dberr.Sentinel(dberr.Unavailable, "peer.down", "the node is out of reach")

// firstResend is how long a call waits, beyond the round trip, before it presumes a lost frame.
const firstResend = 250 * time.Millisecond

// TransitTime is how long some bytes may take on a slow link that is busy, at 2 MB a second.
// Until then a frame is more likely to be on its way than lost.
func TransitTime(bytes int) time.Duration { return time.Duration(bytes) * 500 * time.Nanosecond }

// largeCall is the size from which a request or a reply keeps out of the way of small ones.
const largeCall = 256 << 10

func (e *Endpoint) sendCall(to NodeID, lane Lane, t topic, frame []byte) {
	if lane == Calls && len(frame) >= largeCall {
		lane = Payloads
	}
	e.send(to, lane, t, frame)
}

// Method is a call between nodes. A request may be delivered more than once,
// so every method must be safe to repeat.
type Method[Request, Reply any] struct {
	Name string
	Lane Lane
	// Open lets a node that has no cluster yet make the call, and take it.
	Open bool
}

// Binary is met by a request or reply, as a pointer, that has a form of its own. Any other travels as JSON.
type Binary interface {
	AppendWire(b []byte) []byte
	ReadWire(r *wire.Reader)
}

func appendBody[T any](b []byte, v *T) []byte {
	if binary, ok := any(v).(Binary); ok {
		return binary.AppendWire(b)
	}
	text, err := json.Marshal(v)
	if err != nil {
		panic(fmt.Sprintf("peer: %T cannot be sent: %v", v, err))
	}
	return append(b, text...)
}

func readBody[T any](b []byte) (v T, err error) {
	if binary, ok := any(&v).(Binary); ok {
		r := wire.NewReader(b)
		binary.ReadWire(r)
		return v, r.Done()
	}
	err = json.Unmarshal(b, &v)
	return v, err
}

// Serve makes the endpoint answer the method. Each call runs as a task of its own.
func (m Method[Request, Reply]) Serve(e *Endpoint, serve func(ctx context.Context, from NodeID, req Request) (Reply, error)) {
	e.callsMu.Lock()
	defer e.callsMu.Unlock()
	e.handlers[m.Name] = handler{open: m.Open, run: func(ctx context.Context, from NodeID, body, out []byte) ([]byte, error) {
		req, err := readBody[Request](body)
		if err != nil {
			return nil, fmt.Errorf("call %s from node %s: %w", m.Name, from, err)
		}
		reply, err := serve(ctx, from, req)
		if errors.Is(err, ErrDown) {
			// Our caller would take it to mean that we are down.
			return nil, dberr.New(dberr.Unavailable, "node %s needed another, which is out of reach", e.id)
		}
		if err != nil {
			return nil, err
		}
		return appendBody(out, &reply), nil
	}}
}

// Call runs the method on a node, which may be this one. It fails with ErrDown
// once that node is down; an Open method relies on ctx alone.
func (m Method[Request, Reply]) Call(ctx context.Context, e *Endpoint, to NodeID, req Request) (reply Reply, err error) {
	body, err := e.call(ctx, to, m.Lane, m.Name, m.Open, appendBody(nil, &req))
	if err != nil {
		return reply, err
	}
	return readBody[Reply](body)
}

type handler struct {
	open bool
	run  func(ctx context.Context, from NodeID, body, out []byte) ([]byte, error)
}

// call is one that this node has made. It has no timer of its own, since nearly all are answered before the next beat.
type call struct {
	to       NodeID
	open     bool
	wake     sched.Signal
	resendAt atomic.Int64
	// answered is set after response.
	answered atomic.Bool
	response response
}

func (c *call) due(now time.Duration) bool { return int64(now) >= c.resendAt.Load() }

func (e *Endpoint) abandoned(c *call) bool { return !c.open && !e.Up(c.to) }

type callKey struct {
	from NodeID
	id   uint64
}

type calls struct {
	callsMu  sync.Mutex
	handlers map[string]handler
	nextCall uint64
	waiting  map[uint64]*call
	// serving holds the cancel function of each call that is running here.
	serving map[callKey]func()
}

func (e *Endpoint) call(ctx context.Context, to NodeID, lane Lane, method string, open bool, body []byte) ([]byte, error) {
	if to == e.id {
		e.callsMu.Lock()
		local := e.handlers[method]
		e.callsMu.Unlock()
		return local.run(ctx, to, body, nil)
	}
	defer calltrace.Begin(ctx).End(calltrace.Peer)
	c := &call{to: to, open: open, wake: e.sched.NewSignal()}
	pause := firstResend + 2*e.RoundTrip() + TransitTime(len(body))
	e.callsMu.Lock()
	e.nextCall++
	id := e.nextCall
	e.waiting[id] = c
	e.callsMu.Unlock()
	defer func() {
		e.callsMu.Lock()
		defer e.callsMu.Unlock()
		delete(e.waiting, id)
	}()

	for !c.answered.Load() {
		if e.abandoned(c) {
			return nil, ErrDown
		}
		if now := e.sched.Now(); c.due(now) {
			c.resendAt.Store(int64(now + pause))
			pause = max(pause, min(2*pause, 8*time.Second))
			e.sendCall(to, lane, topicRequest, request{id, method, body}.append(NewFrame(len(body)+32)))
		}
		if err := c.wake.Wait(ctx, sched.Forever); err != nil {
			e.send(to, lane, topicCancel, wire.AppendUint(NewFrame(10), id))
			return nil, err
		}
	}
	return c.response.result()
}

// wakeCalls has the calls that must be resent or given up see to it.
func (e *Endpoint) wakeCalls() {
	e.callsMu.Lock()
	defer e.callsMu.Unlock()
	var due []uint64
	now := e.sched.Now()
	for id, c := range e.waiting {
		if c.due(now) || e.abandoned(c) {
			due = append(due, id)
		}
	}
	slices.Sort(due)
	for _, id := range due {
		e.waiting[id].wake.Notify()
	}
}

func (res response) result() ([]byte, error) {
	if res.ok {
		return res.body, nil
	}
	failure, err := readBody[dberr.Error](res.body)
	if err != nil {
		return nil, err
	}
	return nil, &failure
}

// maxCallTime ends a call whose caller vanished without cancelling it.
const maxCallTime = 10 * time.Minute

func (e *Endpoint) onRequest(from NodeID, lane Lane, member bool, payload []byte) {
	r := wire.NewReader(payload)
	req := readRequest(r)
	key := callKey{from, req.id}
	e.callsMu.Lock()
	defer e.callsMu.Unlock()
	h, known := e.handlers[req.method]
	// A node that is starting may not serve the method yet; the caller will resend.
	if _, running := e.serving[key]; running || !known || (!member && !h.open) || r.Err() != nil {
		return
	}
	e.serving[key] = func() {}
	e.tasks.Go(func(stopping context.Context) {
		ctx, cancel := e.sched.WithTimeout(stopping, maxCallTime)
		defer cancel()
		e.callsMu.Lock()
		e.serving[key] = cancel
		e.callsMu.Unlock()

		// The body is appended to the frame as it is made, which saves copying it.
		frame, err := h.run(ctx, from, req.body, response{id: req.id, ok: true}.append(NewFrame(256)))
		if err != nil {
			frame = appendBody(response{id: req.id}.append(NewFrame(256)), dberr.From(err))
		}
		e.callsMu.Lock()
		delete(e.serving, key)
		e.callsMu.Unlock()
		// An error caused by our own stopping is no answer: the caller should find us down.
		if stopping.Err() == nil {
			e.sendCall(from, lane, topicReply, frame)
		}
	})
}

func (e *Endpoint) onReply(payload []byte) {
	r := wire.NewReader(payload)
	res := readResponse(r)
	e.callsMu.Lock()
	defer e.callsMu.Unlock()
	if c := e.waiting[res.id]; c != nil && r.Err() == nil {
		delete(e.waiting, res.id)
		c.response = res
		c.answered.Store(true)
		c.wake.Notify()
	}
}

func (e *Endpoint) onCancel(from NodeID, payload []byte) {
	e.callsMu.Lock()
	cancel := e.serving[callKey{from, wire.NewReader(payload).Uint()}]
	e.callsMu.Unlock()
	if cancel != nil {
		cancel()
	}
}
