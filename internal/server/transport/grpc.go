package transport

import (
	"context"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/encoding"
	_ "google.golang.org/grpc/encoding/gzip" // for clients that compress
	grpcproto "google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/reflection"
	"google.golang.org/grpc/reflection/grpc_reflection_v1"
)

// streamWorkers goroutines keep the stacks that calls have grown. A call waits
// on replication, so the number follows the calls in flight and not the cores.
const streamWorkers = 128

// maxStreams bounds the calls on one connection, with those whose replies are still to be taken.
const maxStreams = 4096

// ReflectionRoute describes the API, and shows no project's data.
var ReflectionRoute = Route{"ServerReflection.ServerReflectionInfo", Read}

func (s *Server) newGRPC(rpcs []*rpc) *grpc.Server {
	health := Route{"Health.Watch", Public}
	s.routes = append(s.routes,
		Listed{Route: health, Method: grpc_health_v1.Health_Watch_FullMethodName},
		Listed{Route: ReflectionRoute, Method: grpc_reflection_v1.ServerReflection_ServerReflectionInfo_FullMethodName})
	server := grpc.NewServer(
		grpc.ForceServerCodecV2(codec{encoding.GetCodecV2(grpcproto.Name)}),
		// This bounds the streaming methods. A unary one reads its own request.
		grpc.MaxRecvMsgSize(small),
		grpc.MaxConcurrentStreams(maxStreams),
		grpc.MaxHeaderListSize(maxHeaders),
		grpc.NumStreamWorkers(streamWorkers),
		// Fixed windows spare the pings with which gRPC would size them.
		grpc.StaticStreamWindowSize(256<<10),
		grpc.StaticConnWindowSize(16<<20),
		grpc.WriteBufferSize(64<<10),
		grpc.ConnectionTimeout(openTimeout),
		// Google's clients ping every minute, even when idle.
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: 5 * time.Second, PermitWithoutStream: true}),
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: 2 * time.Minute, Timeout: 20 * time.Second}),
		grpc.WaitForHandlers(true),
		grpc.StreamInterceptor(func(impl any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
			call := Call{Route: ReflectionRoute}
			if info.FullMethod == grpc_health_v1.Health_Watch_FullMethodName {
				call.Route = health
			}
			p := s.admit(stream.Context(), call, s.budgets.operatorCalls)
			defer p.release()
			return s.run(stream.Context(), call, p, func(context.Context) error { return handler(impl, stream) })
		}),
	)
	services := map[*grpc.ServiceDesc]*grpc.ServiceDesc{}
	for _, r := range rpcs {
		if services[r.service] == nil {
			services[r.service] = &grpc.ServiceDesc{ServiceName: r.service.ServiceName, Metadata: r.service.Metadata}
		}
		service := services[r.service]
		service.Methods = append(service.Methods, grpc.MethodDesc{MethodName: r.method, Handler: s.grpcHandler(r)})
	}
	services[&grpc_health_v1.Health_ServiceDesc].Streams = []grpc.StreamDesc{{StreamName: "Watch", Handler: s.watchHealth, ServerStreams: true}}
	for _, service := range services {
		server.RegisterService(service, nil)
	}
	reflection.Register(server)
	return server
}

func (s *Server) grpcHandler(r *rpc) grpc.MethodHandler {
	limit := MaxRequest
	if r.Access == Public {
		limit = small
	}
	return func(_ any, ctx context.Context, _ func(any) error, _ grpc.UnaryServerInterceptor) (any, error) {
		call := Call{Route: r.Route}
		p := s.admit(ctx, call, s.budgets.rpcs)
		defer p.release()
		request := r.newRequest()
		if p.refusal == nil {
			p.refusal = s.receive(ctx, p, limit, request)
		}
		response, err := s.serveRPC(ctx, r, call, p, request)
		if err != nil {
			return nil, err
		}
		return s.encodeReply(ctx, r.Route, response)
	}
}
