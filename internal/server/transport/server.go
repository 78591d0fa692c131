// Package transport is a node's client port: gRPC and HTTP/1.1 on one listener. It knows
// how requests and errors travel, and nothing of what they mean.
//
// Every call on either transport is a Route, and goes through Server.run.
package transport

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"cloud.google.com/go/datastore/admin/apiv1/adminpb"
	"cloud.google.com/go/datastore/apiv1/datastorepb"
	"cloud.google.com/go/longrunning/autogen/longrunningpb"
	"google.golang.org/grpc"
)

const (
	// MaxRequest is the size of the largest request, as protobuf.
	MaxRequest = 10 << 20
	// maxBody bounds what is read of an HTTP request. It leaves room for JSON's wordiness.
	maxBody = 32 << 20

	// shutdownGrace leaves cancelled handlers half a second of the three promised.
	shutdownGrace = 2500 * time.Millisecond
)

// Config says what a Server serves, and to whom.
type Config struct {
	Datastore datastorepb.DatastoreServer
	// Admin and Operations answer UNIMPLEMENTED when nil.
	Admin      adminpb.DatastoreAdminServer
	Operations longrunningpb.OperationsServer
	// Ready says why the node should not be sent work. It must be quick. Nil is always ready.
	Ready func() error
	// HTTP holds routes beyond Datastore's.
	HTTP []HTTPRoute
	// Interceptors wrap every call, the first outermost.
	Interceptors []Interceptor

	// AllowHosts and AllowOrigins add to what HTTP accepts; "*" accepts anything.
	AllowHosts, AllowOrigins []string
	// AllowLoopbackOrigins accepts pages served from this machine, on any port.
	AllowLoopbackOrigins bool

	// Guard, if set, stands before every route that is not Public.
	Guard Guard
	// Limits may be left zero. Tests shrink them.
	Limits Limits

	// TLS, if set, secures both transports.
	TLS    *tls.Config
	Logger *slog.Logger
}

// Server is a running client port.
type Server struct {
	config   Config
	log      *slog.Logger
	listener net.Listener
	routes   []Listed

	budgets     budgets
	connections connections

	grpc                 *grpc.Server
	http                 *http.Server
	grpcConns, httpConns *handoff

	// closing ends when Close begins, and aborted when it stops being patient.
	closing, aborted context.Context
	close, abort     context.CancelFunc
	closed           func() error

	tasksMu sync.RWMutex // orders enter against the end of Close
	tasks   sync.WaitGroup
}

// Serve takes over listener, and serves it until Close.
func Serve(listener net.Listener, config Config) *Server {
	if config.Ready == nil {
		config.Ready = func() error { return nil }
	}
	config.Limits = cmp.Or(config.Limits, DefaultLimits())
	if config.TLS != nil {
		config.TLS = config.TLS.Clone()
		// A client that offers both is not gRPC.
		config.TLS.NextProtos = []string{"http/1.1", "h2"}
	}
	s := &Server{
		config:      config,
		log:         cmp.Or(config.Logger, slog.New(slog.DiscardHandler)),
		listener:    listener,
		budgets:     newBudgets(config.Limits),
		connections: connections{byAddr: map[ends]*net.TCPConn{}},
		grpcConns:   newHandoff(listener.Addr()),
		httpConns:   newHandoff(listener.Addr()),
	}
	s.closing, s.close = context.WithCancel(context.Background())
	s.aborted, s.abort = context.WithCancel(context.Background())
	s.closed = sync.OnceValue(s.shutdown)
	rpcs := s.rpcs()
	for _, r := range rpcs {
		s.routes = append(s.routes, Listed{r.Route, "/" + r.service.ServiceName + "/" + r.method, strings.Replace(r.pattern, " ", " /v1/projects/", 1)})
	}
	s.grpc, s.http = s.newGRPC(rpcs), s.newHTTP(rpcs)
	// A handoff fails only by being closed, so neither Serve has an error to tell.
	s.tasks.Go(func() { _ = s.grpc.Serve(s.grpcConns) })
	s.tasks.Go(func() { _ = s.http.Serve(s.httpConns) })
	s.tasks.Go(s.accept)
	return s
}

// Routes lists everything that can be called.
func (s *Server) Routes() []Listed { return slices.Clone(s.routes) }

// Close refuses new calls, gives running ones a short time, and cancels the rest.
// It returns once every handler has, so a handler must not call it.
func (s *Server) Close() error { return s.closed() }

func (s *Server) shutdown() error {
	s.close()
	err := s.listener.Close()
	grace, cancel := context.WithTimeout(context.Background(), shutdownGrace)
	defer cancel()
	var draining sync.WaitGroup
	draining.Go(s.grpc.GracefulStop)
	draining.Go(func() { _ = s.http.Shutdown(grace) }) // what outlasts the grace is closed below
	go func() {
		draining.Wait()
		cancel()
	}()
	<-grace.Done()

	s.tasksMu.Lock()
	s.abort()
	s.tasksMu.Unlock()
	err = errors.Join(err, s.http.Close())
	s.grpc.Stop()
	draining.Wait()
	s.tasks.Wait()
	return err
}

// enter counts a task that Close must wait for, unless it is too late.
func (s *Server) enter() bool {
	s.tasksMu.RLock()
	defer s.tasksMu.RUnlock()
	if s.aborted.Err() != nil {
		return false
	}
	s.tasks.Add(1)
	return true
}
