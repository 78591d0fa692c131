package peer

import (
	"encoding/binary"
	"time"

	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/base/wire"
)

const headerSize = 1 + 8 + 8

// header starts every frame, with the sender's cluster and clock. Its size is fixed, so that it can be filled in last.
type header struct {
	topic   topic
	cluster ClusterID
	clock   hlc.Timestamp
}

func (h header) put(frame []byte) {
	frame[0] = byte(h.topic)
	binary.BigEndian.PutUint64(frame[1:], uint64(h.cluster))
	binary.BigEndian.PutUint64(frame[9:], uint64(h.clock))
}

func readHeader(frame []byte) header {
	return header{
		topic:   topic(frame[0]),
		cluster: ClusterID(binary.BigEndian.Uint64(frame[1:])),
		clock:   hlc.Timestamp(binary.BigEndian.Uint64(frame[9:])),
	}
}

type heartbeat struct {
	incarnation uint64
	// sent is on the sender's monotonic clock.
	sent time.Duration
	wall hlc.Timestamp

	hearsYou        bool
	yourIncarnation uint64
	// echo is when the receiver sent its last beat, plus the time since that arrived. It gives the round trip.
	echo time.Duration

	vitals Vitals
	// unheard are the sender's peers whose heartbeats do not reach it.
	unheard   []NodeID
	testimony testimony
}

func (h heartbeat) append(b []byte) []byte {
	b = wire.AppendUint(b, h.incarnation)
	b = wire.AppendUint(b, h.sent)
	b = wire.AppendUint(b, h.wall)
	b = wire.AppendBool(b, h.hearsYou)
	b = wire.AppendUint(b, h.yourIncarnation)
	b = wire.AppendUint(b, h.echo)
	b = wire.AppendUint(b, h.vitals.Catalog)
	b = wire.AppendUint(b, h.vitals.Settled)
	b = wire.AppendUint(b, h.vitals.SettledUnder)
	b = h.vitals.Watermark.Append(b)
	b = wire.AppendUint(b, h.vitals.KeptRoots)
	b = wire.AppendUint(b, h.vitals.Disk.Space)
	b = wire.AppendBool(b, h.vitals.Disk.Stalled)
	b = wire.AppendBool(b, h.vitals.Disk.StoodDown)
	b = wire.AppendUint(b, len(h.unheard))
	for _, id := range h.unheard {
		b = wire.AppendUint(b, id)
	}
	return h.testimony.append(b)
}

func readHeartbeat(r *wire.Reader) heartbeat {
	return heartbeat{
		incarnation:     r.Uint(),
		sent:            time.Duration(r.Int()),
		wall:            hlc.Timestamp(r.Int()),
		hearsYou:        r.Bool(),
		yourIncarnation: r.Uint(),
		echo:            time.Duration(r.Int()),
		vitals: Vitals{
			Catalog:      r.Uint(),
			Settled:      hlc.Timestamp(r.Int()),
			SettledUnder: r.Uint(),
			Watermark:    ReadWatermark(r),
			KeptRoots:    r.Uint(),
			Disk:         Disk{Space: Space(r.Uint()), Stalled: r.Bool(), StoodDown: r.Bool()},
		},
		unheard:   readNodeIDs(r),
		testimony: readTestimony(r),
	}
}

func readNodeIDs(r *wire.Reader) (ids []NodeID) {
	for range r.Count() {
		ids = append(ids, NodeID(r.Uint()))
	}
	return ids
}

// request starts a call.
type request struct {
	id     uint64
	method string
	body   []byte
}

func (req request) append(b []byte) []byte {
	b = wire.AppendUint(b, req.id)
	b = wire.AppendBytes(b, req.method)
	return append(b, req.body...)
}

func readRequest(r *wire.Reader) request {
	return request{
		id:     r.Uint(),
		method: r.Text(),
		body:   r.Rest(),
	}
}

// response ends a call. Its body is the reply if ok is set, and otherwise the error.
type response struct {
	id   uint64
	ok   bool
	body []byte
}

func (res response) append(b []byte) []byte {
	b = wire.AppendUint(b, res.id)
	b = wire.AppendBool(b, res.ok)
	return append(b, res.body...)
}

func readResponse(r *wire.Reader) response {
	return response{
		id:   r.Uint(),
		ok:   r.Bool(),
		body: r.Rest(),
	}
}
