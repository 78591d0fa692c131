package observe

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"regexp"
	"slices"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/encoding/protojson"

	"github.com/kindred-db/kindred/internal/base/lograte"
	"github.com/kindred-db/kindred/internal/server/transport"
)

// Each sort of event has its own allowance of lines in a period, so that a flood of one hides no other.
const (
	actLines     = 600
	bulkLines    = 120
	deleteLines  = 120
	refusalLines = 60
)

// bulkRoutes are called once for each page or batch. Their bodies are users' data.
var bulkRoutes = []string{
	"ScanCluster", "ScanProject", "PinCluster", "PinProject", "Load", "RestoreLoad", "RestoreReserve",
	"PlanRevertCluster", "PlanRevertProject", "RevertCluster", "RevertProject",
}

// Audit records who did what, and who was refused.
type Audit struct{ acts, bulk, deletes, refusals *lograte.Limiter }

// NewAudit returns an audit that writes to log.
func NewAudit(log *slog.Logger) *Audit {
	lines := func(event string, count int) *lograte.Limiter {
		return lograte.New(log.With("event", event), slog.LevelInfo, "audit", count)
	}
	return &Audit{lines("admin", actLines), lines("bulk", bulkLines), lines("delete", deleteLines), lines("refused", refusalLines)}
}

// Flush writes the counts that are still held.
func (a *Audit) Flush() {
	for _, l := range []*lograte.Limiter{a.acts, a.bulk, a.deletes, a.refusals} {
		l.Flush()
	}
}

// Intercept is a transport.Interceptor.
func (a *Audit) Intercept(ctx context.Context, call transport.Call, next func(context.Context) error) error {
	if call.Access == transport.Admin && !call.Refused && !slices.Contains(bulkRoutes, call.Name) {
		return a.recordAct(ctx, call, next)
	}
	if call.Route == transport.ChangesRoute && !call.Refused {
		return a.recordFeed(ctx, call, next)
	}
	deletes := deletesIn(call)
	err := next(ctx)
	switch code := outcome(err); {
	case call.Refused && (code == codes.Unauthenticated || code == codes.PermissionDenied):
		a.refusals.Log(repeatable(ctx, call, err, 0))
	case call.Refused:
	case call.Access == transport.Admin:
		a.bulk.Log(repeatable(ctx, call, err, 0))
	case deletes > 0:
		a.deletes.Log(repeatable(ctx, call, err, deletes))
	}
	return err
}

func deletesIn(call transport.Call) (count int) {
	commit, _ := call.Request.(*pb.CommitRequest)
	for _, m := range commit.GetMutations() {
		if m.GetDelete() != nil {
			count++
		}
	}
	return count
}

// repeatable is an event whose line also stands for its like from the same token and host.
func repeatable(ctx context.Context, call transport.Call, err error, entities int) lograte.Event {
	var token string
	if call.Caller != nil {
		token, _ = call.Caller.Identity()
	}
	host, _, _ := net.SplitHostPort(call.Peer(ctx))
	return lograte.Event{
		Key: fmt.Sprintf("%s %d %s %s %.100s", call.Name, outcome(err), token, host, call.Project), Entities: entities,
		Attrs: func() []slog.Attr { return describe(ctx, call, err) },
	}
}

// recordFeed writes at the start too, since a feed can read a whole project and never end.
func (a *Audit) recordFeed(ctx context.Context, call transport.Call, next func(context.Context) error) error {
	record := func(stage string, err error) {
		event := repeatable(ctx, call, err, 0)
		a.bulk.Log(lograte.Event{Key: stage + event.Key, Attrs: func() []slog.Attr { return append(event.Attrs(), slog.String("feed", stage)) }})
	}
	record("opened", nil)
	err := next(ctx)
	record("ended", err)
	return err
}

// recordAct also quotes what was asked for. Only replies carry secrets.
func (a *Audit) recordAct(ctx context.Context, call transport.Call, next func(context.Context) error) error {
	var body beginning
	if call.Request == nil && call.HTTP != nil {
		call.HTTP.Body = struct {
			io.Reader
			io.Closer
		}{io.TeeReader(call.HTTP.Body, &body), call.HTTP.Body}
	}
	err := next(ctx)
	a.acts.Log(lograte.Event{Attrs: func() []slog.Attr {
		attrs := describe(ctx, call, err)
		if call.HTTP != nil {
			attrs = append(attrs, slog.String("path", harmless(call.HTTP.URL.Path)))
		}
		if call.Request != nil {
			body, _ = protojson.Marshal(call.Request) // Without it the line is only shorter.
		}
		// A malformed body might hold anything.
		if text := string(body); text != "" && text != "{}" && outcome(err) != codes.InvalidArgument {
			attrs = append(attrs, slog.String("request", harmless(text)))
		}
		return attrs
	}})
	return err
}

// longestQuote bounds what a line takes from a request.
const longestQuote = 512

// beginning keeps the first of what is written to it.
type beginning []byte

func (b *beginning) Write(p []byte) (int, error) {
	*b = append(*b, p[:min(len(p), longestQuote+1-len(*b))]...)
	return len(p), nil
}

// tokenText also matches one that has been cut short.
var tokenText = regexp.MustCompile(`kindred_[A-Z2-7]+`)

// harmless shortens a caller's text, and strikes out any token that was given in place of a name.
func harmless(text string) string {
	if len(text) > longestQuote {
		text = text[:longestQuote] + "..."
	}
	return tokenText.ReplaceAllLiteralString(text, "kindred_...")
}
