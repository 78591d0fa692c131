package e2e

import (
	"context"
	"net"
	"sync/atomic"
	"testing"

	"cloud.google.com/go/datastore"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"

	"github.com/kindred-db/kindred/internal/client/dial"
	"github.com/kindred-db/kindred/internal/client/proxy"
	"github.com/kindred-db/kindred/kindredtest"
)

// startProxy returns the address of a proxy for some nodes.
func startProxy(t *testing.T, nodes ...string) string {
	t.Helper()
	return startProxyWith(t, proxy.Config{}, nodes...)
}

func startProxyWith(t *testing.T, config proxy.Config, nodes ...string) string {
	t.Helper()
	for _, addr := range nodes {
		config.Nodes = append(config.Nodes, dial.Target{Addr: addr})
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	p, err := proxy.Start(listener, config)
	check(t, err)
	t.Cleanup(func() { check(t, p.Close()) })
	return listener.Addr().String()
}

// lossyConn breaks, once armed, in place of delivering the start of a reply.
type lossyConn struct {
	net.Conn
	armed *atomic.Bool
}

func (c lossyConn) Read(b []byte) (int, error) {
	const frameHeader, headersFrame = 9, 1
	n, err := c.Conn.Read(b)
	for rest := b[:n]; len(rest) >= frameHeader; {
		if rest[3] == headersFrame && c.armed.CompareAndSwap(true, false) {
			_ = c.Close()
			return 0, net.ErrClosed
		}
		rest = rest[min(len(rest), frameHeader+int(rest[0])<<16+int(rest[1])<<8+int(rest[2])):]
	}
	return n, err
}

func TestGoClientsResendAppliesOnce(t *testing.T) {
	type counter struct{ N int }
	for _, way := range []string{"node", "proxy"} {
		t.Run(way, func(t *testing.T) {
			c, ctx := kindredtest.New(t, kindredtest.Nodes(1)), t.Context()
			addr := c.Addr(0)
			if way == "proxy" {
				addr = startProxy(t, addr)
			}
			var loseReply atomic.Bool
			client, err := dial.Client(ctx, addr, project, grpc.WithContextDialer(func(ctx context.Context, addr string) (net.Conn, error) {
				conn, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
				return lossyConn{conn, &loseReply}, err
			}))
			check(t, err)
			defer client.Close()
			// lose returns what the client was told of a commit, which must add 1 to a kind's sum.
			lose := func(kind string, commit func() error) error {
				loseReply.Store(true)
				told, sum := commit(), 0
				var all []counter
				_, err := c.Client.GetAll(ctx, datastore.NewQuery(kind), &all)
				check(t, err)
				for _, each := range all {
					sum += each.N
				}
				if sum != 1 || loseReply.Load() {
					t.Errorf("%s: the sum is %d, and a reply is still to be lost: %t", kind, sum, loseReply.Load())
				}
				return told
			}
			mutate := func(m *datastore.Mutation) func() error {
				return func() error {
					_, err := client.Mutate(ctx, m)
					return err
				}
			}
			err = lose("New", mutate(datastore.NewInsert(datastore.IncompleteKey("New", nil), &counter{1})))
			expectError(t, err, codes.Unknown, "may have been applied")
			err = lose("Added", mutate(datastore.NewUpsert(datastore.IDKey("Added", 1, nil), &counter{}).WithPropertyMask().WithTransforms(datastore.Increment("N", 1))))
			expectError(t, err, codes.Unknown, "may have been applied")
			err = lose("Named", mutate(datastore.NewUpsert(datastore.IDKey("Named", 1, nil), &counter{1})))
			check(t, err)

			tx, err := client.NewTransaction(ctx)
			check(t, err)
			_, err = tx.Put(datastore.IncompleteKey("Handled", nil), &counter{1})
			check(t, err)
			err = lose("Handled", func() error {
				_, err := tx.Commit()
				return err
			})
			check(t, err)
		})
	}
}
