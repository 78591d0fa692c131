package peer

import (
	"testing"

	"github.com/kindred-db/kindred/internal/base/wire"
	"github.com/kindred-db/kindred/internal/testkit/codectest"
)

// To change any bytes here is to change the peer protocol's version.

func FuzzHeader(f *testing.F) {
	codectest.Codec[header]{
		Encode: func(h header) []byte {
			frame := NewFrame(0)
			h.put(frame)
			return frame
		},
		Decode: func(frame []byte) (header, error) {
			if len(frame) < headerSize {
				return header{}, wire.ErrMalformed
			}
			return readHeader(frame), nil
		},
	}.Fuzz(f, map[string]header{"02 0000000000000003 000000000000012c": {2, 3, 300}})
}

func FuzzHeartbeat(f *testing.F) {
	codectest.Record(heartbeat.append, readHeartbeat).Fuzz(f, map[string]heartbeat{
		"ac02 03 04 01 05 06  07 08 09 1213 14 020001  01 11  0a 0b 01  0c 0d 01 0e 0f 10": {
			incarnation: 300, sent: 3, wall: 4, hearsYou: true, yourIncarnation: 5, echo: 6,
			vitals:    Vitals{Catalog: 7, Settled: 8, SettledUnder: 9, Watermark: Watermark{Run: 18, Count: 19}, KeptRoots: 20, Disk: Disk{Space: SpaceOut, StoodDown: true}},
			unheard:   []NodeID{17},
			testimony: testimony{Fork{Node: 10, Witness: 11}, []account{{12, Lineage{Syncs: 13, Runs: []Run{{ID: 14, After: 15, Began: 16}}}}}},
		},
	})
}

func FuzzRequest(f *testing.F) {
	codectest.Record(request.append, readRequest).Fuzz(f, map[string]request{"ac02 016d 7b7d": {300, "m", []byte("{}")}})
}

func FuzzResponse(f *testing.F) {
	codectest.Record(response.append, readResponse).Fuzz(f, map[string]response{"ac02 01 7b7d": {300, true, []byte("{}")}})
}
