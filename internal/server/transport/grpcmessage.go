package transport

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/kindred-db/kindred/internal/base/dberr"
)

// rawStream is the stream behind grpc.ServerTransportStream. gRPC's own way to
// receive buffers and expands a whole message before it tells its size, which
// is too late to refuse it. Every test that makes a call checks that these methods exist.
type rawStream interface {
	ReadMessageHeader(header []byte) error
	Read(n int) (mem.BufferSlice, error)
	RecvCompress() string
	SetSendCompress(name string) error
	WriteStatus(*status.Status) error
}

var tooSlow = status.New(codes.DeadlineExceeded, "the request took too long to arrive")

// receive reads a unary call's request, within the call's pass.
func (s *Server) receive(ctx context.Context, p *pass, limit int, into proto.Message) error {
	stream, ok := grpc.ServerTransportStreamFromContext(ctx).(rawStream)
	if !ok {
		return dberr.New(dberr.Internal, "this build's gRPC library does not let Kindred read a request")
	}
	// Ending the stream fails any read of it.
	defer time.AfterFunc(s.config.Limits.Transfer, func() { _ = stream.WriteStatus(tooSlow) }).Stop()

	var header [5]byte // whether it is compressed, and its length
	if err := stream.ReadMessageHeader(header[:]); err != nil {
		return unreadable(err)
	}
	size := binary.BigEndian.Uint32(header[1:])
	if err := checkSize(int64(size), limit); err != nil {
		return err
	}
	if stream.RecvCompress() != "" {
		// A reply is counted by its buffer, which compressing it would replace.
		if err := stream.SetSendCompress(encoding.Identity); err != nil {
			return err
		}
	}
	decode := decodePlain
	if header[0] != 0 {
		decode = decodeCompressed
	}
	if err := decode(ctx, p, &messageReader{stream, int(size)}, limit, into); err != nil {
		return err
	}
	if !errors.Is(stream.ReadMessageHeader(header[:]), io.EOF) {
		return dberr.Invalidf("this method takes exactly one request")
	}
	return nil
}

func decodePlain(ctx context.Context, p *pass, m *messageReader, _ int, into proto.Message) error {
	if err := p.reserve(ctx, m.left); err != nil {
		return err
	}
	pieces, err := m.stream.Read(m.left)
	if err != nil {
		return unreadable(err)
	}
	whole := pieces.MaterializeToBuffer(mem.DefaultBufferPool())
	pieces.Free()
	defer whole.Free()
	return p.unmarshal(ctx, whole.ReadOnlyData(), into)
}

func decodeCompressed(ctx context.Context, p *pass, m *messageReader, limit int, into proto.Message) error {
	body, err := p.read(ctx, m, unknownSize, limit, true)
	if err != nil {
		return err
	}
	if len(body) > limit {
		return errBodyTooLarge
	}
	return p.unmarshal(ctx, body, into)
}

// messageReader reads the rest of one message.
type messageReader struct {
	stream rawStream
	left   int
}

func (m *messageReader) Read(b []byte) (int, error) {
	if m.left == 0 {
		return 0, io.EOF
	}
	pieces, err := m.stream.Read(min(len(b), m.left))
	defer pieces.Free()
	m.left -= pieces.Len()
	return pieces.CopyTo(b), err
}

// encodedReply is a reply that is ready to send.
type encodedReply struct{ mem.Buffer }

// codec passes an encodedReply through.
type codec struct{ encoding.CodecV2 }

func (c codec) Marshal(v any) (mem.BufferSlice, error) {
	if reply, ok := v.(encodedReply); ok {
		return mem.BufferSlice{reply.Buffer}, nil
	}
	return c.CodecV2.Marshal(v)
}

// encodeReply encodes a response into a buffer that holds its room until gRPC has sent it.
// gRPC queues a reply for as long as its client does not read, with no handler left to count.
func (s *Server) encodeReply(ctx context.Context, route Route, response proto.Message) (encodedReply, error) {
	size := proto.Size(response)
	held, err := s.holdReply(ctx, route, size)
	if err != nil {
		return encodedReply{}, err
	}
	pool := mem.DefaultBufferPool()
	if size > small {
		pool = s.watchReply(ctx, held)
	}
	var data *[]byte
	if mem.IsBelowBufferPoolingThreshold(size) {
		data = new(make([]byte, size))
	} else {
		data = pool.Get(size)
	}
	reply := encodedReply{mem.NewBuffer(data, pool)}
	if _, err := (proto.MarshalOptions{UseCachedSize: true}).MarshalAppend((*data)[:0], response); err != nil {
		reply.Free()
		return encodedReply{}, err
	}
	return reply, nil
}

// sentPool is the pool of one reply's buffer, which comes back when the reply has been sent.
type sentPool struct {
	mem.BufferPool
	sent func()
}

func (p sentPool) Put(data *[]byte) {
	p.sent()
	p.BufferPool.Put(data)
}

// watchReply hangs up on a client that leaves a reply untaken. That also frees
// the room of a reply whose connection closed without returning the buffer.
func (s *Server) watchReply(ctx context.Context, held int) mem.BufferPool {
	client, _ := peer.FromContext(ctx)
	release := sync.OnceFunc(func() { s.budgets.replyBytes.Give(held) })
	overdue := time.AfterFunc(s.config.Limits.Transfer, func() {
		s.connections.hangUp(client.LocalAddr, client.Addr)
		release()
	})
	return sentPool{mem.DefaultBufferPool(), func() {
		overdue.Stop()
		release()
	}}
}
