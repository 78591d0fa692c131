package transport

import (
	"context"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"google.golang.org/grpc/metadata"

	"github.com/kindred-db/kindred/internal/base/dberr"
)

// routingHeader is where Google's clients repeat a request's project and database. The
// requests to import and to export have no field for a database, so only it can name theirs.
const routingHeader = "x-goog-request-params"

// routed marks an RPC that reads the header.
func routed(r *rpc) *rpc {
	r.routed = true
	return r
}

// withRouting puts an HTTP request's header where gRPC puts a call's.
func withRouting(ctx context.Context, r *http.Request) context.Context {
	return metadata.NewIncomingContext(ctx, metadata.MD{routingHeader: r.Header.Values(routingHeader)})
}

// ForwardRouting passes a call's header on to the calls that are made for it.
func ForwardRouting(ctx context.Context) context.Context {
	for _, value := range metadata.ValueFromIncomingContext(ctx, routingHeader) {
		ctx = metadata.AppendToOutgoingContext(ctx, routingHeader, value)
	}
	return ctx
}

// RoutedDatabase returns the database that an import or an export is for. A client may add its own header to its caller's.
func RoutedDatabase(ctx context.Context) (string, error) {
	var names []string
	for _, value := range metadata.ValueFromIncomingContext(ctx, routingHeader) {
		// HTTP may join the values with commas, which no name has.
		params, err := url.ParseQuery(strings.NewReplacer(", ", "&", ",", "&").Replace(value))
		if err != nil {
			return "", dberr.Invalidf("the header %s: %v", routingHeader, err)
		}
		names = append(names, params["database_id"]...)
	}
	switch names = slices.Compact(names); len(names) {
	case 0:
		return "", nil
	case 1:
		return names[0], nil
	}
	return "", dberr.Invalidf("the header %s names two databases, %.100q and %.100q", routingHeader, names[0], names[1])
}
