package tcpnet

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"testing"

	"github.com/kindred-db/kindred/internal/testkit/codectest"
)

func FuzzFrames(f *testing.F) {
	codectest.Codec[[][]byte]{
		Encode: func(frames [][]byte) []byte {
			var stream bytes.Buffer
			_ = writeFrames(bufio.NewWriter(&stream), frames) // A buffer never fails.
			return stream.Bytes()
		},
		Decode: func(stream []byte) (frames [][]byte, err error) {
			err = readFrames(bytes.NewReader(stream), func(frame []byte) { frames = append(frames, frame) })
			if errors.Is(err, io.EOF) {
				return frames, nil
			}
			return nil, err
		},
	}.Fuzz(f, map[string][][]byte{"00000009 e3069283 313233343536373839  00000000 00000000": {[]byte("123456789"), nil}})
}

// Every version must read the preamble, if only to say why it cannot go on.
func FuzzHello(f *testing.F) {
	versions := versionRange{Min: 2, Max: 3}
	encode := func(h hello) []byte {
		var stream bytes.Buffer
		_ = writeHello(&stream, versions, h) // A buffer never fails.
		return stream.Bytes()
	}
	const preambleHex = "6b696e64726564 0002 0003"
	sent := hello{To: 2}
	sent.From.ID = 1
	got := encode(sent)
	if !bytes.HasPrefix(got, codectest.Hex(f, preambleHex)) || int(got[11])<<8|int(got[12]) != len(got)-13 {
		f.Errorf("got %x", got)
	}
	f.Add(got)
	codectest.Codec[hello]{
		Encode: encode,
		Decode: func(stream []byte) (hello, error) { return readHello(bytes.NewReader(stream), versions) },
	}.Fuzz(f, nil)
}
