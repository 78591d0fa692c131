package server

import (
	"cmp"
	"context"
	"io"
	"net/http"
	"time"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"
	"google.golang.org/protobuf/proto"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/opsapi"
	"github.com/kindred-db/kindred/internal/server/transport"
	"github.com/kindred-db/kindred/placement"
)

// These are the routes that a bulk.Remote calls. A project in the path overrides
// the request's, since the path's is the one that the caller's token was checked for.

func (s *Server) bulkRoutes() []transport.HTTPRoute {
	data := s.Node.Service
	admin := func(name string) transport.Route { return transport.Route{Name: name, Access: transport.Admin} }
	routes := []transport.HTTPRoute{
		{Route: admin("Load"), Pattern: "POST " + opsapi.Base + "/projects/{project}" + opsapi.LoadPath, Handle: s.load},
		transport.JSONRoute(admin("RecordBackup"), "POST "+opsapi.Base+opsapi.RecordBackupPath, acts(data.RecordBackup)),
		transport.JSONRoute(admin("BeginRestore"), "POST "+opsapi.Base+opsapi.BeginRestorePath, acts(data.BeginRestore)),
		transport.JSONRoute(admin("FinishRestore"), "POST "+opsapi.Base+opsapi.FinishRestorePath, acts(data.FinishRestore)),
		answer("AbandonRestore", transport.Admin, "POST "+opsapi.Base+opsapi.AbandonRestorePath, func(ctx context.Context) (struct{}, error) { return struct{}{}, data.AbandonRestore(ctx) }),
		{Route: admin("RestoreLoad"), Pattern: "POST " + opsapi.Base + opsapi.RestoreLoadPath, Handle: s.withinRestore(s.load)},
		{Route: admin("RestoreReserve"), Pattern: "POST " + opsapi.Base + opsapi.RestoreReservePath, Handle: s.withinRestore(s.reserve)},
	}
	for _, scope := range []struct{ name, base string }{{"Cluster", opsapi.Base}, {"Project", opsapi.Base + "/projects/{project}"}} {
		base := "POST " + scope.base
		routes = append(routes,
			transport.JSONRoute(admin("Snapshot"+scope.name), base+opsapi.SnapshotPath, s.snapshot),
			transport.JSONRoute(admin("Pin"+scope.name), base+opsapi.PinPath, s.pin),
			transport.HTTPRoute{Route: admin("Scan" + scope.name), Pattern: base + opsapi.ScanPath, Handle: s.scan},
			transport.JSONRoute(admin("CheckRevert"+scope.name), base+opsapi.CheckRevertPath, s.checkRevert),
			transport.HTTPRoute{Route: admin("PlanRevert" + scope.name), Pattern: base + opsapi.PlanRevertPath, Handle: revertPages(data.PlanRevert)},
			transport.HTTPRoute{Route: admin("Revert" + scope.name), Pattern: base + opsapi.RevertPath, Handle: revertPages(data.Revert)})
	}
	for i, route := range routes {
		routes[i] = withinCallTime(route)
	}
	return routes
}

func acts[Request any](act func(context.Context, Request) error) func(*http.Request, Request) (struct{}, error) {
	return func(r *http.Request, req Request) (struct{}, error) { return struct{}{}, act(r.Context(), req) }
}

func withinCallTime(route transport.HTTPRoute) transport.HTTPRoute {
	handle := route.Handle
	route.Handle = func(w http.ResponseWriter, r *http.Request) error {
		ctx, cancel := context.WithTimeout(r.Context(), opsapi.CallTime)
		defer cancel()
		// A connection that takes no deadline is broken, and its next use will say so.
		control, deadline := http.NewResponseController(w), time.Now().Add(2*opsapi.CallTime)
		_, _ = control.SetReadDeadline(deadline), control.SetWriteDeadline(deadline)
		return handle(w, r.WithContext(ctx))
	}
	return route
}

func readProto(w http.ResponseWriter, r *http.Request, into proto.Message) error {
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, transport.MaxRequest))
	if err == nil {
		err = proto.Unmarshal(body, into)
	}
	if err != nil {
		return dberr.Invalidf("the batch: %v", err)
	}
	return nil
}

func (s *Server) load(w http.ResponseWriter, r *http.Request) error {
	batch := new(pb.CommitRequest)
	if err := readProto(w, r, batch); err != nil {
		return err
	}
	batch.ProjectId = cmp.Or(r.PathValue("project"), batch.GetProjectId())
	return s.Node.Service.Load(r.Context(), batch)
}

func (s *Server) reserve(w http.ResponseWriter, r *http.Request) error {
	batch := new(pb.ReserveIdsRequest)
	if err := readProto(w, r, batch); err != nil {
		return err
	}
	_, err := s.Node.Service.ReserveIds(r.Context(), batch)
	return err
}

type handler = func(http.ResponseWriter, *http.Request) error

func (s *Server) withinRestore(handle handler) handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		ctx, err := s.Node.Service.WithinRestore(r.Context(), r.URL.Query().Get("backup"))
		if err != nil {
			return err
		}
		return handle(w, r.WithContext(ctx))
	}
}

func (s *Server) snapshot(r *http.Request, sel opsapi.Selection) (opsapi.Snapshot, error) {
	sel.Project = cmp.Or(r.PathValue("project"), sel.Project)
	snapshot, err := s.Node.Service.Snapshot(r.Context(), sel)
	if r.PathValue("project") == "" {
		return snapshot, err
	}
	// The rest is about the whole cluster, and only a backup needs it.
	ofProject := opsapi.Snapshot{Cluster: snapshot.Cluster, At: snapshot.At, Entities: snapshot.Entities}
	for _, node := range snapshot.Nodes {
		ofProject.Nodes = append(ofProject.Nodes, placement.Node{ID: node.ID, ClientAddr: node.ClientAddr})
	}
	return ofProject, err
}

func (s *Server) pin(r *http.Request, at hlc.Timestamp) (struct{}, error) {
	return struct{}{}, s.Node.Service.PinHistory(r.Context(), r.PathValue("project"), at)
}

func (s *Server) scan(w http.ResponseWriter, r *http.Request) error {
	scan, err := transport.ReadJSON[opsapi.Scan](w, r)
	if err != nil {
		return err
	}
	scan.Project = cmp.Or(r.PathValue("project"), scan.Project)
	page, err := s.Node.Service.Scan(r.Context(), scan)
	if err != nil {
		return err
	}
	return writeBytes(w, page.AppendWire(nil))
}

func writeBytes(w http.ResponseWriter, body []byte) error {
	w.Header().Set("Content-Type", "application/octet-stream")
	_, err := w.Write(body)
	return err
}

func (s *Server) checkRevert(r *http.Request, revert opsapi.Revert) (struct{}, error) {
	revert.Project = cmp.Or(r.PathValue("project"), revert.Project)
	return struct{}{}, s.Node.Service.CheckRevert(r.Context(), revert)
}

func revertPages(next func(context.Context, opsapi.Revert) (opsapi.RevertPage, error)) handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		revert, err := transport.ReadJSON[opsapi.Revert](w, r)
		if err != nil {
			return err
		}
		revert.Project = cmp.Or(r.PathValue("project"), revert.Project)
		page, err := next(r.Context(), revert)
		if err != nil {
			return err
		}
		return writeBytes(w, page.AppendWire(nil))
	}
}
