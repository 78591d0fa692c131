package transport

import (
	"context"
	"net/http"
	"time"

	"github.com/kindred-db/kindred/internal/base/sched"
)

// ChangesRoute is the change feed, on a node and on the proxy.
var ChangesRoute = Route{"Changes", Read}

// recheckEvery is how often a stream's caller must still be permitted.
const recheckEvery = time.Second

// serveStream runs a route that has no end of its own. It ends it when the server
// begins to close, or the caller's token is revoked, and the context's cause says which.
func (s *Server) serveStream(ctx context.Context, call Call, handle func(context.Context) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(s.closing, func() { cancel(errStopping) })()
	if guard := s.config.Guard; guard != nil {
		authorization := call.Header(ctx, "authorization")
		go func() {
			for sched.Sleep(ctx, sched.Real{}, recheckEvery) == nil {
				caller, err := guard.Identify(authorization)
				if err == nil {
					err = caller.Permit(call)
				}
				if err != nil {
					cancel(err)
				}
			}
		}()
	}
	return handle(ctx)
}

// Lines is a response of JSON Lines, which begins with the first that is sent.
type Lines struct {
	w        http.ResponseWriter
	patience time.Duration
	begun    bool
}

// Send sends whole lines at once. It fails if the client does not take them in time.
func (l *Lines) Send(lines []byte) error {
	if !l.begun {
		l.begun = true
		l.w.Header().Set("Content-Type", "application/x-ndjson")
		l.w.Header().Set("Cache-Control", "no-store")
	}
	control := http.NewResponseController(l.w)
	if err := control.SetWriteDeadline(time.Now().Add(l.patience)); err != nil {
		return err
	}
	if _, err := l.w.Write(lines); err != nil {
		return err
	}
	return control.Flush()
}

// streamLines runs a route's Stream. Once lines have gone, an error is sent as the last.
func (s *Server) streamLines(ctx context.Context, w http.ResponseWriter, call Call, stream func(*Lines, *http.Request) error) error {
	lines := &Lines{w: w, patience: s.config.Limits.Transfer}
	err := s.serveStream(ctx, call, func(ctx context.Context) error {
		err := stream(lines, call.HTTP.WithContext(ctx))
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		return err
	})
	if err != nil && lines.begun {
		status := clientError(err).GRPCStatus().Proto()
		if last, err := jsonFormat.encodeError(status, httpCodeOf(status)); err == nil {
			_ = lines.Send(last) // The connection is about to be broken anyway.
		}
	}
	return err
}
