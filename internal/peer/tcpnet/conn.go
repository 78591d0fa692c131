package tcpnet

import (
	"bufio"
	"context"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"net"
	"os"
	"slices"
	"time"
)

const (
	// deadAfter is how long a peer may leave data unacknowledged.
	deadAfter = 5 * time.Second
	// writeChunk is the progress that a write must make in that time.
	writeChunk = 256 << 10
	bufferSize = 64 << 10
	// A frame's header is its length and then its CRC-32C.
	headerSize = 8
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// conn is a TCP connection, perhaps under TLS, that closes with its network.
type conn struct {
	net.Conn
	tcp     *net.TCPConn
	release func() bool
	// tryWrite writes what it can without waiting, and watch is a cheaper readFrames. They are nil where that cannot be done.
	tryWrite func([]byte) int
	watch    func(deliver func([]byte)) error
	theirs   hello
}

func newConn(closing context.Context, tcp *net.TCPConn, config *tls.Config, secure func(net.Conn, *tls.Config) *tls.Conn) *conn {
	c := &conn{Conn: tcp, tcp: tcp, release: context.AfterFunc(closing, func() { tcp.Close() })}
	// Both only hasten what a write deadline would notice.
	_ = tcp.SetKeepAliveConfig(net.KeepAliveConfig{Enable: true, Idle: 15 * time.Second, Interval: time.Second, Count: 5})
	_ = setUserTimeout(tcp, deadAfter)
	if config != nil {
		c.Conn = secure(tcp, config)
	} else {
		c.tryWrite, c.watch = nonBlockingWriter(tcp), frameWatcher(tcp)
	}
	return c
}

// Close skips TLS's farewell, which could block. Frames carry their own ends.
// It does not wait, since closing a watched socket waits for the frame that is being delivered.
func (c *conn) Close() error {
	c.release()
	go c.tcp.Close()
	return nil
}

// receive delivers frames until the connection ends or proves damaged.
func (c *conn) receive(deliver func([]byte)) error {
	if c.watch != nil {
		return c.watch(deliver)
	}
	return readFrames(c, deliver)
}

// within runs the opening exchange of a connection, and breaks it off at the timeout.
func (c *conn) within(ctx context.Context, timeout time.Duration, exchange func() error) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	stop := context.AfterFunc(ctx, func() { c.Close() })
	var err error
	if secured, ok := c.Conn.(*tls.Conn); ok {
		if err = secured.Handshake(); err != nil && !errors.Is(err, io.EOF) {
			err = refusef("TLS: %w", err)
		}
	}
	if err == nil {
		err = exchange()
	}
	if !stop() {
		return os.ErrDeadlineExceeded
	}
	return err
}

// patientWriter fails a write that stalls, however long a whole one may take.
type patientWriter struct{ conn *conn }

func (w patientWriter) Write(b []byte) (int, error) {
	written := 0
	if w.conn.tryWrite != nil && len(b) <= maxDirect {
		// The socket mostly has room, and then no deadline need be set.
		if written = w.conn.tryWrite(b); written == len(b) {
			return written, nil
		}
	}
	for chunk := range slices.Chunk(b[written:], writeChunk) {
		if err := w.conn.SetWriteDeadline(time.Now().Add(deadAfter)); err != nil {
			return written, err
		}
		n, err := w.conn.Write(chunk)
		written += n
		if err != nil {
			return written, err
		}
	}
	return written, w.conn.SetWriteDeadline(time.Time{})
}

func appendHeader(b, frame []byte) []byte {
	b = binary.BigEndian.AppendUint32(b, uint32(len(frame)))
	return binary.BigEndian.AppendUint32(b, crc32.Checksum(frame, castagnoli))
}

// writeFrames sends frames in as few writes as w's buffer allows.
func writeFrames(w *bufio.Writer, frames [][]byte) error {
	for _, frame := range frames {
		// A bufio.Writer keeps its first error for Flush.
		_, _ = w.Write(appendHeader(w.AvailableBuffer(), frame))
		_, _ = w.Write(frame)
	}
	return w.Flush()
}
