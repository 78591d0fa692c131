package proxy

import (
	"cmp"
	"context"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/protobuf/proto"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/base/sched"
	"github.com/kindred-db/kindred/internal/server/observe"
	"github.com/kindred-db/kindred/internal/server/transport"
)

const (
	// patience is how long a call goes on looking for a node that will take it.
	patience   = 10 * time.Second
	roundPause = 50 * time.Millisecond
)

// resending says whether a call that may have arrived can be sent again.
type resending uint8

const (
	// harmless calls write no entity, however often they run.
	harmless resending = iota
	// recognised calls take effect once, and get the first outcome when resent.
	recognised
	// never is for calls that would take effect twice.
	never
)

// reach is how far one attempt got.
type reach uint8

const (
	unsent reach = iota
	lost
	answered
)

// rpc is a call to make. Each attempt has a response of its own, since one may outlive the next.
type rpc struct {
	method      string
	request     proto.Message
	newResponse func() proto.Message
}

func rpcOf[Response any](method string, request proto.Message) rpc {
	return rpc{method, request, func() proto.Message { return any(new(Response)).(proto.Message) }}
}

// outcome is what came of one attempt. It has a response or an error.
type outcome struct {
	got      reach
	response proto.Message
	err      error
}

func forward[Response any](ctx context.Context, p *Proxy, method string, request proto.Message, policy resending) (*Response, error) {
	response, err := p.call(observe.Onward(ctx), rpcOf[Response](method, request), policy)
	if err != nil {
		return nil, err
	}
	return any(response).(*Response), nil
}

func (p *Proxy) call(ctx context.Context, c rpc, policy resending) (proto.Message, error) {
	var (
		failed  []*upstream
		last    error
		inDoubt bool
	)
	giveUp, route := time.Now().Add(patience), p.learned.atlas.Load().routeOf(c.request)
	for ctx.Err() == nil {
		u, s := p.pick(route, failed)
		if u == nil {
			if err := p.Ready(); err != nil && !dberr.Is(err, dberr.Unavailable) && !inDoubt {
				return nil, err
			}
			failed = failed[:0]
			if time.Now().After(giveUp) || sched.Sleep(ctx, sched.Real{}, roundPause) != nil {
				break
			}
			continue
		}
		if last != nil {
			p.monitor.resends.Inc()
		}
		u.calls.begin()
		o := p.attempt(ctx, u, s, c, policy != never)
		got, err := o.got, o.err
		u.calls.end(got, err)
		failed, last = append(failed, u), err
		switch {
		case err == nil:
			return o.response, nil
		case got == unsent:
		case policy == never && got == lost:
			return nil, errInDoubt(ctx, err)
		case got == lost || (policy != never && dberr.Is(err, dberr.Unavailable)):
			inDoubt = policy == recognised
		case inDoubt && (dberr.Is(err, dberr.Exhausted) || dberr.Is(err, dberr.Unauthenticated)):
			// The refusal is of this attempt, and says nothing of the one before.
		default:
			return nil, err
		}
	}
	if inDoubt {
		return nil, errInDoubt(ctx, last)
	}
	return nil, dberr.New(dberr.Unavailable, "no node took the call: %v", cmp.Or(p.Ready(), last, ctx.Err()))
}

// errInDoubt is never UNAVAILABLE, on which clients would resend the call themselves.
func errInDoubt(ctx context.Context, cause error) error {
	kind := dberr.Unknown
	if ctx.Err() != nil {
		kind = dberr.From(ctx.Err()).Kind
	}
	return dberr.New(kind, "the call may or may not have been applied, since the proxy got no outcome from its node: %v", cause)
}

// attempt makes a call once. One that another node could take over is given up if this one stops being ready.
func (p *Proxy) attempt(ctx context.Context, u *upstream, s *state, c rpc, movable bool) outcome {
	if read, ok := c.request.(reading); ok && locks(read) {
		return p.attemptBeginning(ctx, u, s, c, read)
	}
	if movable {
		var cancel context.CancelFunc
		ctx, cancel = context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(s.ready, cancel)()
	}
	return u.invoke(ctx, c)
}

func (u *upstream) invoke(ctx context.Context, c rpc) outcome {
	// gRPC fills in the node once the call has a stream, and the trailer once the node has ended it.
	var node peer.Peer
	var trailer metadata.MD
	response := c.newResponse()
	// Whether a reply is too large is for the client to say.
	err := u.conn.Invoke(ctx, c.method, c.request, response, grpc.Peer(&node), grpc.Trailer(&trailer), grpc.MaxCallRecvMsgSize(8*transport.MaxRequest))
	switch {
	case err == nil:
		return outcome{got: answered, response: response}
	case len(trailer) > 0:
		return outcome{got: answered, err: dberr.FromStatus(err)}
	case node.Addr != nil:
		return outcome{got: lost, err: dberr.FromStatus(err)}
	}
	return outcome{got: unsent, err: dberr.FromStatus(err)}
}
