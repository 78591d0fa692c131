// Package dial reaches a node's client port: with Google's own Datastore client,
// with a bare gRPC connection, or over HTTP for the operator's API.
package dial

import (
	"context"
	"fmt"
	"net"
	"time"

	"cloud.google.com/go/datastore"
	"google.golang.org/api/option"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
)

// Client returns the official client for the node at addr, a HOST:PORT. It sends
// no credentials, uses no proxy and needs no environment variable. The client's
// own retry policy stays in force unless extra replaces it.
func Client(ctx context.Context, addr, project string, extra ...grpc.DialOption) (*datastore.Client, error) {
	return Target{Addr: addr}.Client(ctx, project, extra...)
}

// Client returns the official client, which brings the target's credentials and none of Google's.
func (t Target) Client(ctx context.Context, project string, extra ...grpc.DialOption) (*datastore.Client, error) {
	options := []option.ClientOption{option.WithEndpoint(t.endpoint()), option.WithoutAuthentication(), option.WithTelemetryDisabled()}
	for _, o := range append(t.dialOptions(), extra...) {
		options = append(options, option.WithGRPCDialOption(o))
	}
	client, err := datastore.NewClient(ctx, project, options...)
	if err != nil {
		return nil, fmt.Errorf("dial %s: %w", t.Addr, err)
	}
	return client, nil
}

// Conn returns a bare connection to the node at addr. It resends no call that may
// have arrived, and fails calls at once while the node refuses connections.
func Conn(addr string) (*grpc.ClientConn, error) { return Target{Addr: addr}.Conn() }

// Conn returns a gRPC connection that resends no call.
func (t Target) Conn() (*grpc.ClientConn, error) {
	return grpc.NewClient(t.endpoint(), t.dialOptions()...)
}

func (t Target) endpoint() string { return "passthrough:///" + t.Addr }

func (t Target) dialOptions() []grpc.DialOption {
	// By default gRPC waits up to two minutes before it redials a restarted node.
	redial := backoff.DefaultConfig
	redial.BaseDelay, redial.MaxDelay = 20*time.Millisecond, 250*time.Millisecond
	transport := insecure.NewCredentials()
	t = t.now()
	if t.secured() {
		transport = renewedTLS{credentials.NewTLS(t.TLS), t}
	}
	options := []grpc.DialOption{
		grpc.WithTransportCredentials(transport),
		grpc.WithNoProxy(),
		grpc.WithConnectParams(grpc.ConnectParams{Backoff: redial, MinConnectTimeout: 5 * time.Second}),
	}
	if t.Token != "" {
		options = append(options, grpc.WithPerRPCCredentials(bearer{t}))
	}
	return options
}

// renewedTLS makes each connection with a target's latest authorities.
type renewedTLS struct {
	credentials.TransportCredentials
	target Target
}

func (r renewedTLS) ClientHandshake(ctx context.Context, authority string, conn net.Conn) (net.Conn, credentials.AuthInfo, error) {
	return credentials.NewTLS(r.target.now().TLS).ClientHandshake(ctx, authority, conn)
}

func (r renewedTLS) Clone() credentials.TransportCredentials { return r }

// bearer gives each call a target's latest token.
type bearer struct{ target Target }

func (b bearer) GetRequestMetadata(context.Context, ...string) (map[string]string, error) {
	return map[string]string{"authorization": "Bearer " + b.target.now().Token}, nil
}

func (bearer) RequireTransportSecurity() bool { return true }
