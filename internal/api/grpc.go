package api

import (
	"context"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/encoding"
	_ "google.golang.org/grpc/encoding/gzip" // for clients that compress
	grpcproto "google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/reflection"
	"google.golang.org/protobuf/proto"
)

// streamWorkers goroutines keep the stacks that calls have grown. A call waits
// on replication, so the number follows the calls in flight and not the cores.
const streamWorkers = 128

func (s *Server) newGRPC(rpcs []*rpc) *grpc.Server {
	health, reflect := Route{"Health.Watch", Public}, Route{"ServerReflection.ServerReflectionInfo", Read}
	s.routes = append(s.routes, health, reflect)
	server := grpc.NewServer(
		grpc.ForceServerCodecV2(codec{encoding.GetCodecV2(grpcproto.Name)}),
		grpc.MaxRecvMsgSize(maxBody),
		grpc.MaxHeaderListSize(maxHeaders),
		grpc.NumStreamWorkers(streamWorkers),
		// Fixed windows spare the pings with which gRPC would size them.
		grpc.StaticStreamWindowSize(1<<20),
		grpc.StaticConnWindowSize(16<<20),
		grpc.WriteBufferSize(64<<10),
		grpc.ConnectionTimeout(openTimeout),
		// Google's clients ping every minute, even when idle.
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: 5 * time.Second, PermitWithoutStream: true}),
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: 2 * time.Minute, Timeout: 20 * time.Second}),
		grpc.WaitForHandlers(true),
		grpc.StreamInterceptor(func(impl any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
			call := Call{Route: reflect}
			if info.FullMethod == grpc_health_v1.Health_Watch_FullMethodName {
				call.Route = health
			}
			return s.run(stream.Context(), call, func(context.Context) error { return handler(impl, stream) })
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
	return func(_ any, ctx context.Context, decode func(any) error, _ grpc.UnaryServerInterceptor) (any, error) {
		in := &incoming{request: r.newRequest()}
		if err := decode(in); err != nil {
			in.err = err
		}
		return s.serveRPC(ctx, r, Call{}, in.request, in.err)
	}
}

// incoming is a request and what was wrong with it. Were the codec to return
// that error itself, gRPC would answer INTERNAL, which clients retry.
type incoming struct {
	request proto.Message
	err     error
}

type codec struct{ encoding.CodecV2 }

func (c codec) Unmarshal(data mem.BufferSlice, v any) error {
	in, ok := v.(*incoming)
	if !ok {
		return c.CodecV2.Unmarshal(data, v)
	}
	if in.err = checkSize(data.Len()); in.err == nil {
		in.err = undecodable(c.CodecV2.Unmarshal(data, in.request))
	}
	return nil
}
