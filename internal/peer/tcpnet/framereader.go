package tcpnet

import (
	"encoding/binary"
	"hash/crc32"
	"io"

	"github.com/kindred-db/kindred/internal/peer"
)

// largestRead bounds the time that one read takes.
const largestRead = 256 << 10

// frameReader cuts a stream into frames. Its caller reads into room, and then calls filled.
type frameReader struct {
	deliver func([]byte)
	// buffer starts with the part of a header that has arrived.
	buffer []byte
	// frame is the part of a body that has arrived, or nil. Its capacity is the body's size.
	frame    []byte
	checksum uint32
}

func newFrameReader(deliver func([]byte)) *frameReader {
	return &frameReader{deliver: deliver, buffer: make([]byte, 0, bufferSize)}
}

// readsIntoFrame reports whether so much of a body is to come that it should pass the buffer by.
func (r *frameReader) readsIntoFrame() bool { return cap(r.frame)-len(r.frame) >= bufferSize }

// room is never empty.
func (r *frameReader) room() []byte {
	if r.readsIntoFrame() {
		return r.frame[len(r.frame):min(cap(r.frame), len(r.frame)+largestRead)]
	}
	return r.buffer[len(r.buffer):cap(r.buffer)]
}

// filled delivers the frames that n more bytes complete.
func (r *frameReader) filled(n int) error {
	if r.readsIntoFrame() {
		r.frame = r.frame[:len(r.frame)+n]
		return r.deliverIfWhole()
	}
	rest := r.buffer[:len(r.buffer)+n]
	for len(rest) >= headerSize || (r.frame != nil && len(rest) > 0) {
		if r.frame == nil {
			size := binary.BigEndian.Uint32(rest)
			if size > peer.MaxFrame {
				return refusef("a frame claims %d bytes, and the limit is %d", size, peer.MaxFrame)
			}
			r.frame, r.checksum, rest = make([]byte, 0, size), binary.BigEndian.Uint32(rest[4:]), rest[headerSize:]
		}
		part := min(len(rest), cap(r.frame)-len(r.frame))
		r.frame, rest = append(r.frame, rest[:part]...), rest[part:]
		if err := r.deliverIfWhole(); err != nil {
			return err
		}
	}
	r.buffer = append(r.buffer[:0], rest...)
	return nil
}

func (r *frameReader) deliverIfWhole() error {
	frame := r.frame
	if len(frame) < cap(frame) {
		return nil
	}
	if crc32.Checksum(frame, castagnoli) != r.checksum {
		return refusef("a frame fails its checksum")
	}
	r.frame = nil
	r.deliver(frame)
	return nil
}

// readFrames delivers frames until the stream ends or proves damaged.
func readFrames(from io.Reader, deliver func([]byte)) error {
	for frames := newFrameReader(deliver); ; {
		n, err := from.Read(frames.room())
		if err := frames.filled(n); err != nil {
			return err
		}
		if err != nil {
			return err
		}
	}
}
