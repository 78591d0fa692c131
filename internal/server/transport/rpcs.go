package transport

import (
	"cmp"
	"context"
	"net/http"
	"strconv"
	"strings"
	"unicode/utf8"

	"cloud.google.com/go/datastore/admin/apiv1/adminpb"
	"cloud.google.com/go/datastore/apiv1/datastorepb"
	"cloud.google.com/go/longrunning/autogen/longrunningpb"
	"google.golang.org/grpc"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/kindred-db/kindred/internal/base/dberr"
)

// rpc is a unary method, and the way to it on each transport.
type rpc struct {
	Route
	service *grpc.ServiceDesc
	method  string
	// pattern is the HTTP route under /v1/projects/, or empty if there is none.
	pattern string
	// routed says that it reads the routing header.
	routed bool

	newRequest func() proto.Message
	// fromHTTP fills a request from the body and the URL.
	fromHTTP func(proto.Message, httpInput) error
	invoke   func(context.Context, proto.Message) (proto.Message, error)
}

// httpInput is what an HTTP request says.
type httpInput struct {
	request     *http.Request
	project, id string
	decodeBody  func(into proto.Message) error
}

type message[T any] interface {
	*T
	proto.Message
}

func newRPC[T any, Request message[T], Response proto.Message](
	service *grpc.ServiceDesc, method string, access Access,
	handle func(context.Context, Request) (Response, error),
	pattern string, fromHTTP func(Request, httpInput) error,
) *rpc {
	return &rpc{
		Route:      Route{Name: routeName(service, method), Access: access},
		service:    service,
		method:     method,
		pattern:    pattern,
		newRequest: func() proto.Message { return Request(new(T)) },
		fromHTTP:   func(m proto.Message, in httpInput) error { return fromHTTP(m.(Request), in) },
		invoke:     func(ctx context.Context, m proto.Message) (proto.Message, error) { return handle(ctx, m.(Request)) },
	}
}

// routeName is a method's name without its package: "Datastore.Lookup".
func routeName(service *grpc.ServiceDesc, method string) string {
	return service.ServiceName[strings.LastIndexByte(service.ServiceName, '.')+1:] + "." + method
}

// rpcs is the table of unary methods.
func (s *Server) rpcs() []*rpc {
	var (
		d, data = s.config.Datastore, &datastorepb.Datastore_ServiceDesc
		a       = cmp.Or[adminpb.DatastoreAdminServer](s.config.Admin, adminpb.UnimplementedDatastoreAdminServer{})
		admin   = &adminpb.DatastoreAdmin_ServiceDesc
		o       = cmp.Or[longrunningpb.OperationsServer](s.config.Operations, longrunningpb.UnimplementedOperationsServer{})
		ops     = &longrunningpb.Operations_ServiceDesc
		health  = &grpc_health_v1.Health_ServiceDesc
	)
	return []*rpc{
		newRPC(data, "Lookup", Read, d.Lookup, "POST {project}:lookup", wholeBody),
		newRPC(data, "RunQuery", Read, d.RunQuery, "POST {project}:runQuery", wholeBody),
		newRPC(data, "RunAggregationQuery", Read, d.RunAggregationQuery, "POST {project}:runAggregationQuery", wholeBody),
		newRPC(data, "BeginTransaction", Read, d.BeginTransaction, "POST {project}:beginTransaction", wholeBody),
		newRPC(data, "Rollback", Read, d.Rollback, "POST {project}:rollback", wholeBody),
		newRPC(data, "Commit", Write, d.Commit, "POST {project}:commit", wholeBody),
		newRPC(data, "AllocateIds", Write, d.AllocateIds, "POST {project}:allocateIds", wholeBody),
		newRPC(data, "ReserveIds", Write, d.ReserveIds, "POST {project}:reserveIds", wholeBody),

		routed(newRPC(admin, "ExportEntities", Admin, a.ExportEntities, "POST {project}:export", wholeBody)),
		routed(newRPC(admin, "ImportEntities", Admin, a.ImportEntities, "POST {project}:import", wholeBody)),
		newRPC(admin, "CreateIndex", Admin, a.CreateIndex, "POST {project}/indexes",
			func(r *adminpb.CreateIndexRequest, in httpInput) error {
				r.ProjectId, r.Index = in.project, &adminpb.Index{}
				return in.decodeBody(r.Index)
			}),
		newRPC(admin, "DeleteIndex", Admin, a.DeleteIndex, "DELETE {project}/indexes/{id}",
			func(r *adminpb.DeleteIndexRequest, in httpInput) error {
				r.ProjectId, r.IndexId = in.project, in.id
				return nil
			}),
		newRPC(admin, "GetIndex", Read, a.GetIndex, "GET {project}/indexes/{id}",
			func(r *adminpb.GetIndexRequest, in httpInput) error {
				r.ProjectId, r.IndexId = in.project, in.id
				return nil
			}),
		newRPC(admin, "ListIndexes", Read, a.ListIndexes, "GET {project}/indexes",
			func(r *adminpb.ListIndexesRequest, in httpInput) error {
				r.ProjectId = in.project
				return in.listing(&r.Filter, &r.PageSize, &r.PageToken)
			}),

		newRPC(ops, "ListOperations", Read, o.ListOperations, "GET {project}/operations",
			func(r *longrunningpb.ListOperationsRequest, in httpInput) error {
				r.Name = "projects/" + in.project
				return in.listing(&r.Filter, &r.PageSize, &r.PageToken)
			}),
		newRPC(ops, "GetOperation", Read, o.GetOperation, "GET {project}/operations/{id}", operationName),
		newRPC(ops, "DeleteOperation", Admin, o.DeleteOperation, "DELETE {project}/operations/{id}", operationName),
		newRPC(ops, "CancelOperation", Admin, o.CancelOperation, "POST {project}/operations/{id}:cancel", operationName),
		newRPC(ops, "WaitOperation", Read, o.WaitOperation, "", nil),

		newRPC(health, "Check", Public, s.checkHealth, "", nil),
		newRPC(health, "List", Public, s.listHealth, "", nil),
	}
}

// wholeBody fills a request from the body, and then its project from the path.
func wholeBody[Request proto.Message](r Request, in httpInput) error {
	err := in.decodeBody(r)
	setField(r, "project_id", in.project)
	return err
}

func operationName[Request proto.Message](r Request, in httpInput) error {
	setField(r, "name", "projects/"+in.project+"/operations/"+in.id)
	return nil
}

func setField(m proto.Message, name protoreflect.Name, value string) {
	r := m.ProtoReflect()
	r.Set(r.Descriptor().Fields().ByName(name), protoreflect.ValueOfString(value))
}

// listing reads the query parameters of a list, in either spelling.
func (in httpInput) listing(filter *string, pageSize *int32, pageToken *string) error {
	query := in.request.URL.Query()
	*filter, *pageToken = query.Get("filter"), cmp.Or(query.Get("pageToken"), query.Get("page_token"))
	text := cmp.Or(query.Get("pageSize"), query.Get("page_size"), "0")
	size, err := strconv.ParseInt(text, 10, 32)
	if err != nil {
		return dberr.Invalidf("pageSize %q is not a 32-bit integer", text)
	}
	*pageSize = int32(size)
	return requireUTF8(*filter, *pageToken)
}

// requireUTF8 holds text from a URL to the rule that protobuf sets for a body.
func requireUTF8(texts ...string) error {
	for _, text := range texts {
		if !utf8.ValidString(text) {
			return dberr.Invalidf("%q in the URL is not valid UTF-8", text)
		}
	}
	return nil
}

// projectOf returns the project that a request names, if any.
func projectOf(request proto.Message) string {
	switch r := request.(type) {
	case interface{ GetProjectId() string }:
		return r.GetProjectId()
	case interface{ GetName() string }:
		if rest, ok := strings.CutPrefix(r.GetName(), "projects/"); ok {
			project, _, _ := strings.Cut(rest, "/")
			return project
		}
	}
	return ""
}

// serveRPC runs a method, if its request has been read and its pass allows.
func (s *Server) serveRPC(ctx context.Context, r *rpc, call Call, p *pass, request proto.Message) (response proto.Message, err error) {
	if p.refusal == nil {
		call.Request, call.Project = request, projectOf(request)
	}
	if r.routed && call.HTTP != nil {
		ctx = withRouting(ctx, call.HTTP)
	}
	err = s.run(ctx, call, p, func(ctx context.Context) (err error) {
		response, err = r.invoke(ctx, request)
		return err
	})
	return response, err
}
