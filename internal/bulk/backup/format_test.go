package backup

import (
	"bytes"
	"errors"
	"testing"

	"github.com/kindred-db/kindred/internal/base/wire"
	"github.com/kindred-db/kindred/internal/opsapi"
	"github.com/kindred-db/kindred/internal/testkit/codectest"
)

type frame struct {
	frameType
	payload []byte
}

func FuzzFrames(f *testing.F) {
	codectest.Codec[[]frame]{
		Encode: func(frames []frame) []byte {
			file := bytes.NewBufferString(magic)
			w := frameWriter{out: file}
			for _, frame := range frames {
				_ = w.write(frame.frameType, frame.payload) // A buffer never fails.
			}
			return file.Bytes()
		},
		Decode: func(file []byte) (frames []frame, err error) {
			r := frameReader{in: bytes.NewReader(file)}
			err = r.open()
			for err == nil && r.end < int64(len(file)) {
				var next frame
				next.frameType, next.payload, err = r.next()
				frames = append(frames, next)
			}
			return frames, errors.Join(err, r.close())
		},
	}.Fuzz(f, map[string][]frame{
		`4b696e64726564206261636b75702c20666f726d617420310a
		48 00000002 7b7d 18d16531
		45 00000001 65 98cfe95b
		52 00000001 72 31a6a461
		54 00000000 1f356f5e`: {{headerFrame, []byte("{}")}, {entitiesFrame, []byte("e")}, {reservationsFrame, []byte("r")}, {trailerFrame, nil}},
	})
}

func FuzzPage(f *testing.F) {
	codectest.Record((*opsapi.Page).AppendWire, func(r *wire.Reader) *opsapi.Page {
		page := new(opsapi.Page)
		page.ReadWire(r)
		return page
	}).Fuzz(f, map[string]*opsapi.Page{
		"016e 02  016b 0170  016c 00": {Next: []byte("n"), Rows: []opsapi.Row{{Key: "k", Properties: []byte("p")}, {Key: "l"}}},
	})
}
