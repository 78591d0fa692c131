package transport

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"runtime/debug"
	"strings"

	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/kindred-db/kindred/internal/base/dberr"
)

// Access is what a caller must be allowed to do.
type Access uint8

// The levels of access, each including those before it. Zero is none of them,
// so that a route cannot become public by omission.
const (
	Public Access = iota + 1
	// AnyToken is for what every caller with a valid token may learn, whatever its role and projects.
	AnyToken
	Monitor
	Read
	Write
	Admin
)

// Route is one thing that can be called, by either transport.
type Route struct {
	Name   string
	Access Access
}

// Listed is a route with the ways to it. Either may be empty.
type Listed struct {
	Route
	// Method is gRPC's full name for it, and Pattern is as in HTTPRoute, with any ":verb".
	Method, Pattern string
}

// Call is one request.
type Call struct {
	Route
	// Project is the project that the request names, if any.
	Project string
	// Request is nil unless the route is an RPC, and its request was decoded and permitted.
	Request proto.Message
	// Refused says that the handler will not run: the call is malformed, forbidden or one too many.
	Refused bool
	// HTTP is nil for a call over gRPC.
	HTTP *http.Request
	// Caller is nil unless a Guard knows who is calling.
	Caller Caller
}

// Counted reports whether the call belongs in the metrics of requests: it is an RPC for data, or was refused.
func (c Call) Counted() bool { return (c.Request != nil || c.Refused) && c.Access != Public }

// Header returns an HTTP header or the gRPC metadata of that name, given the call's context.
func (c Call) Header(ctx context.Context, name string) string {
	if c.HTTP != nil {
		return c.HTTP.Header.Get(name)
	}
	if values := metadata.ValueFromIncomingContext(ctx, name); len(values) > 0 {
		return values[0]
	}
	return ""
}

// Peer returns the caller's address, given the call's context.
func (c Call) Peer(ctx context.Context) string {
	if c.HTTP != nil {
		return c.HTTP.RemoteAddr
	}
	if from, known := peer.FromContext(ctx); known {
		return from.Addr.String()
	}
	return ""
}

// Interceptor wraps a call. It calls next once, or refuses the call by returning an error without doing
// so. An error from next is a *dberr.Error, also for a bad request or a panic.
type Interceptor func(ctx context.Context, call Call, next func(context.Context) error) error

// run is the one place that every call goes through. Its error is a *dberr.Error.
// A refused call still passes the interceptors, without its request, so that it is counted.
func (s *Server) run(ctx context.Context, call Call, p *pass, work func(context.Context) error) error {
	call.Caller = p.caller
	if p.refusal == nil && p.caller != nil {
		p.refusal = p.caller.Permit(call)
	}
	if p.refusal != nil {
		call.Request, call.Refused, work = nil, true, func(context.Context) error { return p.refusal }
	}
	c := &chain{log: s.log, call: call, rest: s.config.Interceptors, work: work}
	c.next = c.advance
	return c.next(ctx)
}

// chain is one call's way through the interceptors.
type chain struct {
	log  *slog.Logger
	call Call
	rest []Interceptor
	work func(context.Context) error
	// next is advance, made once for all the interceptors.
	next func(context.Context) error
}

func (c *chain) advance(ctx context.Context) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			c.log.Error("a request panicked", "route", c.call.Name, "cause", cause, "stack", string(debug.Stack()))
			err = dberr.New(dberr.Internal, "internal error in %s; the node's log has the details", c.call.Name)
		}
		if err != nil {
			err = clientError(err)
		}
	}()
	if len(c.rest) == 0 {
		return c.work(ctx)
	}
	intercept := c.rest[0]
	c.rest = c.rest[1:]
	return intercept(ctx, c.call, c.next)
}

// maxMessage keeps an error, escaped, within the 8 KiB of trailers that some gRPC clients take.
const maxMessage = 1800

// clientError gives err a kind, and a message that every transport can carry.
func clientError(err error) *dberr.Error {
	e := dberr.From(err)
	if _, ours := errors.AsType[*dberr.Error](err); !ours {
		// gRPC's own errors, and those of its generated stubs, already have a code.
		if s, ok := status.FromError(err); ok {
			e = &dberr.Error{Kind: dberr.Kind(s.Code()), Message: s.Message()}
		}
	}
	if len(e.Message) > maxMessage {
		e.Message = e.Message[:maxMessage-3] + "..."
	}
	e.Message = strings.ToValidUTF8(e.Message, "?")
	return e
}
