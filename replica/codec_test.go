package replica

import (
	"bytes"
	"strings"
	"testing"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"
	"github.com/google/go-cmp/cmp"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/kv"
	"github.com/kindred-db/kindred/internal/model/entity"
	"github.com/kindred-db/kindred/internal/testkit/codectest"
	qt "github.com/kindred-db/kindred/internal/testkit/querymodel"
)

var goldenOwner = Owner{ID: CommitID{Expires: 300, Nonce: 2}, Age: 3, Anchor: "a", Coordinator: 4}

const goldenOwnerHex = " ac02 02 03 0161 04 "

func FuzzCommand(f *testing.F) {
	full := Command{
		Op: OpPrepare, Owner: goldenOwner, ResolvedBelow: 5, At: 6, RequestTime: 7, Rate: Rate{8, 9}, PerEntity: true, ReadAt: 10,
		Mutations: []entity.Mutation{entity.NewUpsert("k", []byte("p"), nil)}, Reads: []Read{{"r", 11}}, Keys: []entity.Key{"o"}, Note: []byte("n"),
	}
	old := full
	old.version1 = true
	const body = goldenOwnerHex + "05 06 07 08 09 01 0a  01 016b000000017000  01 0172 0b  01 016f  016e"
	codectest.Codec[Command]{
		Encode: func(c Command) []byte { return c.Encode() },
		Decode: decodeCommand,
	}.Fuzz(f, map[string]Command{"12" + body: full, "02" + body: old})
}

func TestCommandOfANewerVersionIsRefused(t *testing.T) {
	command := (&Command{Op: OpCommit}).Encode()
	for _, first := range []byte{0x00, 0x07, 0x10, 0x17, 0x21} {
		command[0] = first
		if _, err := decodeCommand(command); err == nil || !strings.Contains(err.Error(), "upgrade this node") {
			t.Errorf("command %#x: %v", first, err)
		}
	}
}

func FuzzResult(f *testing.F) {
	insert := must(entity.Partition{Project: "p"}.Mutations([]*pb.Mutation{parseMutation("insert", qt.Entity(qt.Key("p", "K", 1), nil))}, true))[0]
	_, exists := insert.Apply(&entity.Stored{}, 0)
	codectest.Codec[Result]{
		Encode: func(res Result) []byte { return res.encode() },
		Decode: func(data []byte) (Result, error) {
			res, err := DecodeResult(data)
			res.IndexUpdates = 0 // Apply adds it.
			return res, err
		},
	}.Fuzz(f, map[string]Result{
		"01 05 02 01 0e 06 07 040a021008 016e 00": {Status: Committed, At: 5, Note: []byte("n"), Mutations: []MutationResult{
			{Exists: true}, {Conflict: true, Version: 6, Created: 7, Transforms: []*pb.Value{qt.Value(8)}},
		}},
		"02":                                {Status: Aborted},
		"03 05 026e6f":                      {Status: Failed, Failure: dberr.New(dberr.NotFound, "no")},
		"03 00 03 08700000004b001a01 00 00": {Status: Failed, Failure: dberr.From(exists), refusal: new(insert.RefusalOf(exists))},
		"04":                                {Status: Collided},
		"05 05 00 00 01016f":                {Status: Prepared, At: 5, Others: []entity.Key{"o"}},
		"06" + goldenOwnerHex:               {Status: Blocked, Holder: goldenOwner},
		"07":                                {Status: Forgotten},
	})
}

func FuzzState(f *testing.F) {
	codectest.Codec[State]{
		Encode: func(s State) []byte { return s.encode() },
		Decode: DecodeState,
	}.Fuzz(f, map[string]State{
		"02 03 01 04 05  01 ac02 02 06 0172": {Written: 2, paidUntil: 3, reserves: true, firstRow: 4, lastRow: 5, recent: []outcome{{goldenOwner.ID, 6, []byte("r")}}},
	})
}

func FuzzLockRow(f *testing.F) {
	codectest.Codec[lockRow]{Encode: lockRow.encode, Decode: decodeLockRow}.Fuzz(f, map[string]lockRow{
		"ac02 0172 6363": {300, []byte("r"), []byte("cc")},
	})
}

func FuzzCounts(f *testing.F) {
	codectest.Record(counts.append, readCounts).Fuzz(f, map[string]counts{"02 01 d804 d704": {1, -1, 300, -300}})
}

func FuzzHorizon(f *testing.F) {
	codectest.Codec[*Horizon]{
		Encode: (*Horizon).encode,
		Decode: func(data []byte) (*Horizon, error) { return decodeHorizon(data), nil },
	}.Fuzz(f, map[string]*Horizon{
		"ac02":                 {All: 300},
		"ac02 0161 05 0162 06": {All: 300, Spared: map[string]hlc.Timestamp{"a": 5, "b": 6}},
	})
}

func TestRowKeys(t *testing.T) {
	key := commitKey(kv.Outcomes, "g", goldenOwner.ID)
	if group, id := splitCommitKey(key); group != "g" || id != goldenOwner.ID {
		t.Errorf("a commit's key splits into %q and %v", string(group), id)
	}
	for want, got := range map[string][]byte{
		"11 67 000000000000012c 0000000000000002": key,
		"13 00000002 6b 00 000000000000012c":      appendHistoryKey(nil, periodOf(seconds(1200)), "k", 300),
		"18 1a07 70":                              appendCounterPrefix(nil, 7, "p"),
		"19 0000000000000009":                     usageLogKey(9),
	} {
		if !bytes.Equal(got, codectest.Hex(t, want)) {
			t.Errorf("got %x, want %s", got, want)
		}
	}
}

func TestRefusalKeepsItsTextAndStoresNone(t *testing.T) {
	s, refusals := newStore(), 0
	for _, e := range readFirstRelease(t).entries {
		c := must(decodeCommand(e.command))
		c.version1 = false
		got := must(DecodeResult(s.applyEntry(scriptGroup, e.stamp, c.Encode()).Result)).Failure
		want := must(DecodeResult(e.result)).Failure
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("entry %d (-want +got):\n%s", e.stamp, diff)
		}
		if want == nil {
			continue
		}
		refusals++
		for key, value := range rowsOf(s.engine, kv.Records, kv.Outcomes) {
			if strings.Contains(value, want.Message[:10]) {
				t.Errorf("row %q holds a message: %q", key, value)
			}
		}
	}
	if refusals == 0 {
		t.Error("the log has no refusal")
	}
}
