// Package dial connects Google's own Datastore client to a Kindred node.
package dial

import (
	"context"
	"fmt"
	"time"

	"cloud.google.com/go/datastore"
	"google.golang.org/api/option"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials/insecure"
)

// Client returns the official client for the node at addr, a HOST:PORT. It sends
// no credentials, uses no proxy and needs no environment variable. The client's
// own retry policy stays in force unless extra replaces it.
func Client(ctx context.Context, addr, project string, extra ...grpc.DialOption) (*datastore.Client, error) {
	options := []option.ClientOption{option.WithEndpoint(target(addr)), option.WithoutAuthentication(), option.WithTelemetryDisabled()}
	for _, o := range append(plain(), extra...) {
		options = append(options, option.WithGRPCDialOption(o))
	}
	client, err := datastore.NewClient(ctx, project, options...)
	if err != nil {
		return nil, fmt.Errorf("dial %s: %w", addr, err)
	}
	return client, nil
}

// Conn returns a bare connection to the node at addr. It resends no call that may
// have arrived, and fails calls at once while the node refuses connections.
func Conn(addr string) (*grpc.ClientConn, error) { return grpc.NewClient(target(addr), plain()...) }

func target(addr string) string { return "passthrough:///" + addr }

func plain() []grpc.DialOption {
	// By default gRPC waits up to two minutes before it redials a restarted node.
	redial := backoff.DefaultConfig
	redial.BaseDelay, redial.MaxDelay = 20*time.Millisecond, 250*time.Millisecond
	return []grpc.DialOption{
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithNoProxy(),
		grpc.WithConnectParams(grpc.ConnectParams{Backoff: redial, MinConnectTimeout: 5 * time.Second}),
	}
}
