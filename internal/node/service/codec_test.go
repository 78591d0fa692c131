package service

import (
	"errors"
	"testing"

	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/base/wire"
	"github.com/kindred-db/kindred/internal/model/entity"
	"github.com/kindred-db/kindred/internal/model/feed"
	"github.com/kindred-db/kindred/internal/node/service/cover"
	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/internal/testkit/codectest"
	"github.com/kindred-db/kindred/query"
	"github.com/kindred-db/kindred/raftgroup"
	"github.com/kindred-db/kindred/replica"
	"github.com/kindred-db/kindred/txn"
)

func bodyCodec[T any, P interface {
	*T
	peer.Binary
}]() codectest.Codec[T] {
	return codectest.Record(
		func(body T, b []byte) []byte { return P(&body).AppendWire(b) },
		func(r *wire.Reader) (body T) {
			P(&body).ReadWire(r)
			return body
		})
}

var someConsistency = txn.Consistency{At: 300, Committer: replica.Owner{ID: replica.CommitID{Expires: 5, Nonce: 6}, Age: 7, Coordinator: 8, Anchor: "a"}}

const someConsistencyHex = "00 ac02 00 05 06 07 0161 08 "

func FuzzLookup(f *testing.F) {
	bodyCodec[lookup]().Fuzz(f, map[string]lookup{
		someConsistencyHex + "01 00 00 00 00 016b 026c6d": {how: someConsistency, vacancy: true, keys: []entity.Key{"k", "lm"}},
		someConsistencyHex + "00 01 0109 010a0b 01 020304 05 016b": {
			how: someConsistency, bare: 1, since: []int64{9}, watermarks: []peer.Watermark{{Run: 10, Count: 11}},
			claim: &txn.Claim{Owner: raftgroup.ClaimOwner{Node: 2, ID: 3, Age: 4}, Try: 5}, keys: []entity.Key{"k"},
		},
	})
}

func FuzzLookupReply(f *testing.F) {
	bodyCodec[lookupReply]().Fuzz(f, map[string]lookupReply{
		"06  00 00 00 00 0000000000  01 09 00 00 0100010000  02 ac02 04 0170 0000000107  03 05 04 00 0001000000": {floor: 6, answers: answers{
			{state: unread},
			{state: missing, Stored: entity.Stored{Version: 9}, deleted: true, still: true},
			{state: found, Stored: entity.Stored{Version: 300, Created: 4, Properties: []byte("p")}, sole: true, groupAt: 7},
			{state: withheld, Stored: entity.Stored{Version: 5, Created: 4}, overtaken: true},
		}},
	})
}

func FuzzQueryPart(f *testing.F) {
	bodyCodec[queryPart]().Fuzz(f, map[string]queryPart{
		someConsistencyHex + "020001 01 0162 0172": {how: someConsistency, slots: cover.Slots{0, 1}, aggregates: true, body: []byte("b"), request: []byte("r")},
	})
}

func FuzzFeedPart(f *testing.F) {
	bodyCodec[feedPart]().Fuzz(f, map[string]feedPart{
		"01  0170 00 00 00  05 016b 00 07 08  09 01ff 00  0a ac02 020001": {
			step: stepFetch, filter: feed.Filter{Project: "p"}, after: feed.Position{Point: feed.Point{At: 5, Key: "k"}, Cluster: 7, Catalog: 8},
			wanted: feed.Page{Through: feed.EndOf(9)}, asOf: 10, limit: 300, slots: cover.Slots{0, 1},
		},
	})
}

func FuzzDatedCursor(f *testing.F) {
	codectest.Codec[datedCursor]{Encode: datedCursor.encode, Decode: func(data []byte) (datedCursor, error) {
		if c, ok := decodeDatedCursor(data); ok {
			return c, nil
		}
		return datedCursor{}, errors.New("not a dated cursor")
	}}.Fuzz(f, map[string]datedCursor{
		"ff54 0000000000000001 0000000000000002 360db7c5 63": {at: 1, issued: 2, plain: []byte("c")},
	})
}

func TestACursorsReadTimeLapses(t *testing.T) {
	const at, issued = hlc.Timestamp(5), hlc.Timestamp(9)
	for now, want := range map[hlc.Timestamp]hlc.Timestamp{issued.Add(dateLifetime): at, issued.Add(dateLifetime) + 1: 0} {
		if plain, got := undateCursor(dateCursor([]byte("c"), at, issued), now); string(plain) != "c" || got != want {
			t.Errorf("at %d the cursor is %q with the time %d, want %d", now, plain, got, want)
		}
	}
}

func FuzzTalliedCursor(f *testing.F) {
	codectest.Codec[talliedCursor]{Encode: talliedCursor.encode, Decode: func(data []byte) (talliedCursor, error) {
		if c := decodeTalliedCursor(data); len(c.inner) < len(data) {
			return c, nil
		}
		return talliedCursor{}, errors.New("not a tallied cursor")
	}}.Fuzz(f, map[string]talliedCursor{
		"ff53 ac02 02 03 04 0163": {query.Work{Results: 300, IndexEntries: 2, Entities: 3, Elapsed: 4}, []byte("c")},
	})
}
