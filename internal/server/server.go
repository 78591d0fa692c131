// Package server puts a node in the world: on a directory or in memory, and
// behind a client port.
package server

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/kindred-db/kindred/internal/kv"
	"github.com/kindred-db/kindred/internal/node"
	"github.com/kindred-db/kindred/internal/server/auth"
	"github.com/kindred-db/kindred/internal/server/certs"
	"github.com/kindred-db/kindred/internal/server/googleadmin"
	"github.com/kindred-db/kindred/internal/server/transport"
)

// Config describes a server. Start fills in the node's client address and Fail.
type Config struct {
	Node node.Config
	// API's services and readiness come from the node.
	API   transport.Config
	Files googleadmin.Files
	// Certs, if set, makes the client port ask for TLS and tokens.
	Certs     *certs.Node
	Observers Observers
	// Controls, if set, has the last word on the client port. It makes a node one for development and tests.
	Controls func(*Server, *transport.Config)
}

// Server is a node with a client port.
type Server struct {
	Node *node.Node
	// Addr is where clients dial.
	Addr string

	api    *transport.Server
	admin  *googleadmin.Server
	failed chan error
	flush  []func()
	close  sync.Once
}

// OpenDir opens a data directory, making it if need be.
func OpenDir(dir string, log *slog.Logger) (*kv.Pebble, error) {
	return OpenDirWithCache(dir, kv.DefaultCacheSize, log)
}

// OpenDirWithCache is OpenDir with a cache of some other size, in bytes.
func OpenDirWithCache(dir string, cacheSize int64, log *slog.Logger) (*kv.Pebble, error) {
	if err := finishSettingAside(vfs.Default, dir); err != nil {
		return nil, fmt.Errorf("open the data directory %s: %w", dir, err)
	}
	engine, err := kv.OpenPebble(dir, kv.PebbleOptions{CacheSize: cacheSize, Logger: log})
	if errors.Is(err, kv.ErrLocked) {
		return nil, fmt.Errorf("the data directory %s is in use by another process; stop that one, or give another --data-dir", dir)
	}
	if err != nil {
		return nil, fmt.Errorf("open the data directory %s: %w", dir, err)
	}
	return engine, nil
}

// Start starts a node and serves it on listener, which it takes over. The engine stays the caller's.
func Start(listener net.Listener, c Config) (*Server, error) {
	s := &Server{Addr: listener.Addr().String(), failed: make(chan error, 1)}
	c.Node.Self.ClientAddr = dialable(s.Addr, c.Node.Self.PeerAddr)
	c.Node.Fail = func(err error) {
		select {
		case s.failed <- err:
		default:
		}
	}
	if disk, ok := c.Node.Engine.(*kv.Pebble); ok {
		c.Node.Space = disk.Space
		c.Node.Scrub = func(ctx context.Context) error { return errors.Join(removeOldCopies(disk.Files()), disk.Scrub(ctx)) }
	}
	if c.Certs != nil {
		c.Node.Certificates = c.Certs.Describe
	}
	var err error
	if s.Node, err = node.Start(c.Node); err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	c.API.Datastore, c.API.Ready, c.API.Logger = transport.AtMostOnce(s.Node.Service), s.Node.Ready, c.Node.Log
	s.admin = googleadmin.New(s.Node, c.Files)
	c.API.Admin, c.API.Operations = s.admin, s.admin
	var observers []transport.Interceptor
	observers, s.flush = c.Observers.start(c.Node.Log)
	// The count is outermost, so that it includes what the other interceptors refuse.
	c.API.Interceptors = slices.Concat([]transport.Interceptor{s.countRequest}, observers, c.API.Interceptors, []transport.Interceptor{answerInTime})
	if c.Certs != nil {
		c.API.TLS, c.API.Guard = c.Certs.ClientPort(), auth.NewGuard(s.Node.Cluster.Catalog, c.Certs.Key.Keyholder())
		c.API.Interceptors = append(c.API.Interceptors, keepReadersFromLocking)
		// A page that points its own name at this node fails the certificate's check.
		c.API.AllowHosts = []string{"*"}
	}
	c.API.HTTP = append(c.API.HTTP, s.routes()...)
	if c.Controls == nil {
		c.Controls = refuseControls
	}
	c.Controls(s, &c.API)
	s.api = transport.Serve(listener, c.API)
	return s, nil
}

// dialable names a node that listens on every interface by the host that its peers dial, if they dial any.
func dialable(listening, peerAddr string) string {
	host, port, _ := net.SplitHostPort(listening) // A listener has given it.
	if known, _, err := net.SplitHostPort(peerAddr); err == nil && net.ParseIP(host).IsUnspecified() {
		return net.JoinHostPort(known, port)
	}
	return listening
}

// Routes lists everything that can be called on the client port.
func (s *Server) Routes() []transport.Listed { return s.api.Routes() }

// Failed delivers the error, if any, after which the node cannot go on.
func (s *Server) Failed() <-chan error { return s.failed }

// Close lets running calls finish for a short time, and stops the node.
func (s *Server) Close() (err error) {
	s.close.Do(func() {
		err = s.api.Close()
		for _, flush := range s.flush {
			flush()
		}
		s.admin.Stop()
		err = errors.Join(err, s.Node.Stop())
	})
	return err
}

// maxCallTime bounds a call whose client set no deadline.
const maxCallTime = 60 * time.Second

// answerInTime ends an RPC a little before its client gives up, so that the
// client hears what is known of it and not only that time ran out.
func answerInTime(ctx context.Context, call transport.Call, next func(context.Context) error) error {
	if call.Request == nil {
		return next(ctx)
	}
	allowed := maxCallTime
	if deadline, set := ctx.Deadline(); set {
		left := time.Until(deadline)
		allowed = left - min(left/10, 100*time.Millisecond)
	}
	ctx, cancel := context.WithTimeout(ctx, allowed)
	defer cancel()
	return next(ctx)
}
