package transport

import (
	"bytes"
	"compress/gzip"
	"context"
	"io"
	"time"

	"github.com/kindred-db/kindred/internal/base/budget"
	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/base/sched"
)

// Guard says who is calling, given the Authorization header. It is asked before
// a request's body is read, so a stranger holds none of the node's memory.
// With an error it may still name the caller, as it does one whose token has expired.
type Guard interface {
	Identify(authorization string) (Caller, error)
}

// Caller is someone whom a Guard knows.
type Caller interface {
	// Permit returns an error unless the caller may make the call.
	Permit(Call) error
	// Identity returns the caller's name and role, for logs.
	Identity() (name, role string)
}

// small is the size up to which a request or a reply is bounded by the number
// of calls alone. Large ones, however slow, therefore never hold it up.
const small = 16 << 10

// Limits bound what clients can make a node hold.
type Limits struct {
	Connections int
	// RPCs, the operator's calls, health checks and streams are counted apart, so that none shuts another out.
	RPCs, OperatorCalls, HealthCalls, Streams int
	// These three are for messages that are not small.
	RequestBytes, RequestParts budget.Limit
	ReplyBytes                 int
	// Transfer is how long a client may take to send a request, or to take its reply.
	Transfer time.Duration
}

// DefaultLimits returns the limits of a real node.
func DefaultLimits() Limits {
	return Limits{
		Connections: 4096, RPCs: 2048, OperatorCalls: 128, HealthCalls: 4096, Streams: 64,
		RequestBytes: budget.Limit{Size: 48 << 20, Queue: 256, Patience: 10 * time.Second},
		RequestParts: budget.Limit{Size: maxParts / 2, Queue: 4096, Patience: 10 * time.Second},
		ReplyBytes:   192 << 20,
		Transfer:     time.Minute,
	}
}

type budgets struct {
	rpcs, operatorCalls, healthCalls, streams, requestBytes, requestParts, replyBytes *budget.Budget
}

func newBudgets(l Limits) budgets {
	return budgets{
		rpcs:          budget.New(sched.Real{}, "calls at once", budget.Limit{Size: l.RPCs}),
		operatorCalls: budget.New(sched.Real{}, "operator's calls at once", budget.Limit{Size: l.OperatorCalls}),
		healthCalls:   budget.New(sched.Real{}, "health checks at once", budget.Limit{Size: l.HealthCalls}),
		streams:       budget.New(sched.Real{}, "change feeds at once", budget.Limit{Size: l.Streams}),
		requestBytes:  budget.New(sched.Real{}, "bytes of requests", l.RequestBytes),
		requestParts:  budget.New(sched.Real{}, "keys, values and other parts of requests", l.RequestParts),
		replyBytes:    budget.New(sched.Real{}, "bytes of replies that clients have yet to take", budget.Limit{Size: l.ReplyBytes}),
	}
}

// pass is what a call holds while it runs.
type pass struct {
	// refusal is the first reason found why the call's handler must not run.
	refusal error
	// caller is nil if the route is open to all.
	caller Caller

	budgets                         *budgets
	calls                           *budget.Budget
	heldCalls, heldBytes, heldParts int
}

// admit identifies a call's sender, and counts it among calls. The pass must be released.
func (s *Server) admit(ctx context.Context, call Call, calls *budget.Budget) *pass {
	p := &pass{budgets: &s.budgets, calls: calls}
	if call.Access == Public {
		p.calls = s.budgets.healthCalls
	} else if s.config.Guard != nil {
		p.caller, p.refusal = s.config.Guard.Identify(call.Header(ctx, "authorization"))
	}
	if p.refusal == nil {
		p.heldCalls, p.refusal = p.calls.Take(ctx, 1)
	}
	return p
}

func (p *pass) release() {
	p.calls.Give(p.heldCalls)
	p.budgets.requestBytes.Give(p.heldBytes)
	p.budgets.requestParts.Give(p.heldParts)
}

// unknownSize is the size of a body that is compressed, or comes without a length.
const unknownSize = -1

// read returns a body once there is room for it, cut off one byte past limit.
func (p *pass) read(ctx context.Context, source io.Reader, size, limit int, compressed bool) ([]byte, error) {
	if compressed {
		expanded, err := gzip.NewReader(source)
		if err != nil {
			return nil, unreadable(err)
		}
		source, size = expanded, unknownSize
	}
	var body bytes.Buffer
	room := size
	if size == unknownSize {
		if _, err := body.ReadFrom(io.LimitReader(source, small+1)); err != nil || body.Len() <= small {
			return body.Bytes(), unreadable(err)
		}
		room = limit
	}
	if err := p.reserve(ctx, room); err != nil {
		return nil, err
	}
	body.Grow(size + bytes.MinRead)
	_, err := body.ReadFrom(io.LimitReader(source, int64(limit+1-body.Len())))
	spare := max(0, p.heldBytes-body.Len())
	p.budgets.requestBytes.Give(spare)
	p.heldBytes -= spare
	return body.Bytes(), unreadable(err)
}

// reserve makes room for a request. A call does so once, so that none waits while it holds any.
func (p *pass) reserve(ctx context.Context, size int) (err error) {
	if size > small {
		p.heldBytes, err = p.budgets.requestBytes.Take(ctx, size)
	}
	return err
}

func unreadable(err error) error {
	if err != nil {
		return dberr.Invalidf("cannot read the request body: %v", err)
	}
	return nil
}

// holdReply makes room for a reply until its client has taken it. Only a read is
// ever refused here: any other call has had its effect, and must say so.
func (s *Server) holdReply(ctx context.Context, route Route, size int) (held int, err error) {
	if size <= small {
		return 0, nil
	}
	held, err = s.budgets.replyBytes.Take(ctx, size)
	if route.Access == Read {
		return held, err
	}
	return held, nil
}
