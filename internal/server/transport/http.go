package transport

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/kindred-db/kindred/internal/base/dberr"
)

const maxHeaders = 64 << 10

// HTTPRoute is a route that is not an RPC.
type HTTPRoute struct {
	Route
	// Pattern is as for http.ServeMux. A wildcard named project becomes Call.Project.
	Pattern string
	// Handle's error is sent as an RPC's would be. If the response has begun, the
	// connection is broken instead, so that a part is never taken for the whole.
	Handle func(http.ResponseWriter, *http.Request) error
	// Stream, in place of Handle, answers with lines for as long as the client stays.
	Stream func(*Lines, *http.Request) error
}

// HandlerRoute makes a route of a handler that reports its own errors.
func HandlerRoute(route Route, pattern string, handler http.Handler) HTTPRoute {
	return HTTPRoute{Route: route, Pattern: pattern, Handle: func(w http.ResponseWriter, r *http.Request) error {
		handler.ServeHTTP(w, r)
		return nil
	}}
}

func (s *Server) newHTTP(rpcs []*rpc) *http.Server {
	mux := http.NewServeMux()
	mux.HandleFunc("/", notFound)
	s.handleRPCs(mux, rpcs)
	for _, route := range append(s.healthRoutes(), s.config.HTTP...) {
		if route.Name == "" || route.Access == 0 {
			panic(fmt.Sprintf("route %q needs a name and an access level", route.Pattern))
		}
		s.routes = append(s.routes, Listed{Route: route.Route, Pattern: route.Pattern})
		mux.HandleFunc(route.Pattern, func(w http.ResponseWriter, r *http.Request) { s.serveRoute(w, r, route) })
	}
	return &http.Server{
		Handler:           http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { s.serveHTTP(w, r, mux) }),
		BaseContext:       func(net.Listener) context.Context { return s.aborted },
		ReadHeaderTimeout: openTimeout,
		// Longer than clients keep a connection, so that it is they who close it, and never under a request.
		IdleTimeout:    10 * time.Minute,
		MaxHeaderBytes: maxHeaders,
		ErrorLog:       slog.NewLogLogger(s.log.Handler(), slog.LevelWarn),
	}
}

func (s *Server) serveHTTP(w http.ResponseWriter, r *http.Request, mux *http.ServeMux) {
	if !s.enter() {
		writeError(w, r, errStopping)
		return
	}
	defer s.tasks.Done()
	w.Header().Set("X-Content-Type-Options", "nosniff")
	if err := s.config.checkHostAndOrigin(r); err != nil {
		writeError(w, r, err)
		return
	}
	allowCrossOrigin(w, r)
	if r.Method != http.MethodOptions {
		mux.ServeHTTP(w, r)
	}
}

func notFound(w http.ResponseWriter, r *http.Request) {
	writeError(w, r, dberr.New(dberr.NotFound, "Not Found: %s %s", r.Method, r.URL.Path))
}

func (s *Server) serveRoute(w http.ResponseWriter, r *http.Request, route HTTPRoute) {
	response := &watchedResponse{ResponseWriter: w}
	call := Call{Route: route.Route, Project: r.PathValue("project"), HTTP: r}
	calls, work := s.budgets.operatorCalls, func(ctx context.Context) error { return route.Handle(response, r.WithContext(ctx)) }
	if route.Stream != nil {
		calls, work = s.budgets.streams, func(ctx context.Context) error { return s.streamLines(ctx, response, call, route.Stream) }
	}
	p := s.admit(r.Context(), call, calls)
	defer p.release()
	err := s.run(r.Context(), call, p, work)
	if err != nil && response.begun {
		panic(http.ErrAbortHandler)
	}
	if err != nil {
		writeError(w, r, err)
	}
}

// watchedResponse notes whether a response has begun.
type watchedResponse struct {
	http.ResponseWriter
	begun bool
}

func (w *watchedResponse) WriteHeader(code int) {
	w.begun = true
	w.ResponseWriter.WriteHeader(code)
}

func (w *watchedResponse) Write(b []byte) (int, error) {
	w.begun = true
	return w.ResponseWriter.Write(b)
}

// Unwrap serves http.ResponseController.
func (w *watchedResponse) Unwrap() http.ResponseWriter { return w.ResponseWriter }

// handleRPCs registers each pattern once, since ServeMux cannot match the ":verb"
// that ends a segment.
func (s *Server) handleRPCs(mux *http.ServeMux, rpcs []*rpc) {
	byPattern := map[string]map[string]*rpc{}
	for _, r := range rpcs {
		if r.pattern == "" {
			continue
		}
		pattern, verb, _ := strings.Cut(r.pattern, ":")
		if byPattern[pattern] == nil {
			byPattern[pattern] = map[string]*rpc{}
		}
		byPattern[pattern][verb] = r
	}
	for pattern, byVerb := range byPattern {
		for _, prefix := range []string{" /v1/projects/", " /v1beta3/projects/"} {
			mux.HandleFunc(strings.Replace(pattern, " ", prefix, 1), func(w http.ResponseWriter, r *http.Request) {
				s.serveVerb(w, r, byVerb)
			})
		}
	}
}

func (s *Server) serveVerb(w http.ResponseWriter, r *http.Request, byVerb map[string]*rpc) {
	in := httpInput{request: r, project: r.PathValue("project"), id: r.PathValue("id")}
	method := byVerb[""]
	if method == nil {
		last := &in.project
		if in.id != "" {
			last = &in.id
		}
		// The last colon, because a project may hold one: example.com:app.
		if i := strings.LastIndexByte(*last, ':'); i >= 0 {
			method, *last = byVerb[(*last)[i+1:]], (*last)[:i]
		}
	}
	if method == nil {
		notFound(w, r)
		return
	}
	f, call := formatOf(r), Call{Route: method.Route, Project: in.project, HTTP: r}
	p := s.admit(r.Context(), call, s.budgets.rpcs)
	defer p.release()
	in.decodeBody = func(into proto.Message) error {
		body, err := s.readBody(w, r, p)
		if err != nil {
			return err
		}
		return f.decode(r.Context(), p, body, into)
	}
	request := method.newRequest()
	if p.refusal == nil {
		p.refusal = requireUTF8(in.project, in.id)
	}
	if p.refusal == nil {
		p.refusal = method.fromHTTP(request, in)
	}
	response, err := s.serveRPC(r.Context(), method, call, p, request)
	if err == nil {
		err = s.writeReply(w, r, method.Route, response)
	}
	if err != nil {
		writeError(w, r, err)
	}
}
