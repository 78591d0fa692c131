package entity

import (
	"bytes"
	"math"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"
	"time"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"
	"google.golang.org/protobuf/proto"

	qt "github.com/kindred-db/kindred/internal/testkit/querymodel"
)

var plainExample = qt.Props{
	"null": nil, "yes": true, "no": false, "n": -1, "zero": 0, "nan": math.NaN(), "text": "é", "empty": "", "blob": []byte{0xff},
	"time": time.Unix(-1, 1999), "epoch": time.Unix(0, 999), "long": qt.Unindexed(strings.Repeat("x", 200)), "list": []any{1, qt.Unindexed("a")},
}

func commitOf(t testing.TB, mutations ...*pb.Mutation) []byte {
	t.Helper()
	message, err := proto.MarshalOptions{Deterministic: true}.Marshal(&pb.CommitRequest{ProjectId: "p", Mutations: mutations, DatabaseId: "d"})
	if err != nil {
		t.Fatal(err)
	}
	return message
}

func exampleCommits(t testing.TB) [][]byte {
	messages := [][]byte{commitOf(t, upsert(plainExample)), commitOf(t, bare(opInsert), bare(opDelete)), commitOf(t, masked(upsert(plainExample), "n"))}
	for _, v := range []any{
		[]any{}, []any{[]any{1}}, qt.Unindexed([]any{1}), key("K", 1), qt.Props{"a": 1}, meaning(1, 7), strings.Repeat("x", 1501), time.Unix(1<<40, 0),
	} {
		messages = append(messages, commitOf(t, upsert(qt.Props{"a": 1, "b": v})))
	}
	return append(messages, commitOf(t, upsert(qt.Props{"__a__": 1})), commitOf(t, upsert(qt.Props{"": 1})))
}

// wantSameAsDecoded compares the path in wire form with the general one.
func wantSameAsDecoded(t *testing.T, message []byte) {
	var decoded, kept pb.CommitRequest
	var got []Mutation
	gotErr := UnmarshalCommit(message, &kept)
	if gotErr == nil {
		got, gotErr = partition.Mutations(kept.Mutations, true)
	}
	if err := proto.Unmarshal(message, &decoded); err != nil {
		if gotErr == nil {
			t.Fatalf("%x was taken, but: %v", message, err)
		}
		return
	}
	want, wantErr := partition.Mutations(decoded.Mutations, true)
	if !reflect.DeepEqual(gotErr, wantErr) || len(got) != len(want) {
		t.Fatalf("%x gave %v, want %v", message, gotErr, wantErr)
	}
	for i := range got {
		if !bytes.Equal(got[i].Append(nil), want[i].Append(nil)) || got[i].indexed != want[i].indexed {
			t.Fatalf("%x gave %+v, want %+v", message, got[i], want[i])
		}
	}
	if kept.Mutations, decoded.Mutations = nil, nil; !proto.Equal(&kept, &decoded) {
		t.Fatalf("%x gave %v, want %v", message, &kept, &decoded)
	}
}

func FuzzCommitInWireForm(f *testing.F) {
	for _, message := range exampleCommits(f) {
		f.Add(message)
	}
	f.Fuzz(wantSameAsDecoded)
}

func TestChangedBytesOfACommitReadAsTheyDecode(t *testing.T) {
	r, example := rand.New(rand.NewPCG(1, 0)), commitOf(t, upsert(plainExample))
	for range 20_000 {
		message := bytes.Clone(example)
		message[r.IntN(len(message))] = byte(r.Uint32() >> (24 + r.IntN(7)))
		wantSameAsDecoded(t, message)
	}
}

func TestPlainPropertiesAreNotDecodedAndCountAsIfTheyWere(t *testing.T) {
	var req pb.CommitRequest
	if err := UnmarshalCommit(commitOf(t, upsert(plainExample)), &req); err != nil {
		t.Fatal(err)
	}
	var plain, general checker
	_, ok := plain.plainProperties(req.Mutations[0].GetUpsert().ProtoReflect().GetUnknown())
	err := general.properties(upsert(plainExample).GetUpsert().Properties, place{nameLen: -1})
	if !ok || err != nil || plain != general {
		t.Errorf("got %+v, %v, want %+v, %v", plain, ok, general, err)
	}
}
