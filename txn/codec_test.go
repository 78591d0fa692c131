package txn

import (
	"slices"
	"testing"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"

	"github.com/kindred-db/kindred/internal/base/escort"
	"github.com/kindred-db/kindred/internal/model/entity"
	"github.com/kindred-db/kindred/internal/testkit/codectest"
	"github.com/kindred-db/kindred/replica"
)

func FuzzHandle(f *testing.F) {
	id := replica.CommitID{Expires: 5, Nonce: 6}
	codectest.Codec[Handle]{Encode: Handle.Encode, Decode: func(data []byte) (Handle, error) {
		h, err := ParseHandle(data, "p")
		h.tag = escort.None // A proxy adds it, and Encode does not.
		return h, err
	}}.Fuzz(f, map[string]Handle{
		"01 03 0506 01 ac02 00 92c0e1eb":                  {Node: 3, ID: id, ReadOnly: true, project: "p", age: 300},
		"01 03 0506 00 ac02 808080808080800a 01 d4af8ad5": {Node: 3, ID: id, project: "p", age: 300, rootID: entity.ScatteredID(1), hasDeferred: true},
	})
}

func TestAHandleIsValidOnlyWholeAndInItsProject(t *testing.T) {
	data := Handle{Node: 3, ReadOnly: true, project: "p"}.Encode()
	if _, err := ParseHandle(data, "q"); err == nil {
		t.Error("it is valid in another project")
	}
	for i := range data {
		damaged := slices.Clone(data)
		damaged[i] ^= 1
		if _, err := ParseHandle(damaged, "p"); err == nil {
			t.Errorf("it is valid with byte %d changed", i)
		}
	}
}

// asSent returns a client's mutations: a key with no ID, a whole one, and another with none.
func asSent(t testing.TB) []entity.Mutation {
	var sent []*pb.Mutation
	for _, last := range []*pb.Key_PathElement{{Kind: "K"}, {Kind: "K", IdType: &pb.Key_PathElement_Id{Id: 1}}, {Kind: "K"}} {
		sent = append(sent, &pb.Mutation{Operation: &pb.Mutation_Insert{Insert: &pb.Entity{Key: &pb.Key{Path: []*pb.Key_PathElement{last}}}}})
	}
	mutations, err := entity.Partition{Project: "p"}.Mutations(sent, true)
	if err != nil {
		t.Fatal(err)
	}
	return mutations
}

func FuzzNote(f *testing.F) {
	sent := asSent(f)
	codectest.Codec[[2]int64]{
		Encode: func(ids [2]int64) []byte {
			return noteOf([]entity.Mutation{sent[0].WithID(ids[0]), sent[1], sent[2].WithID(ids[1])})
		},
		Decode: func(data []byte) ([2]int64, error) {
			resent := slices.Clone(sent)
			err := readNote(data, resent)
			return [2]int64{resent[0].Key.ID(), resent[2].Key.ID()}, err
		},
	}.Fuzz(f, map[string][2]int64{"03 07 ac02": {7, 300}})
}

func TestANoteFitsNoOtherMutations(t *testing.T) {
	for _, note := range []string{"", "02 07 08", "03 07", "03 07 08 09"} {
		if readNote(codectest.Hex(t, note), asSent(t)) == nil {
			t.Errorf("%q was taken for the note of three mutations with two new IDs", note)
		}
	}
}

func TestAProxyCanTellWhoBeganATransaction(t *testing.T) {
	const node = 1<<63 + 5
	if got, found := escort.Coordinator(escort.Escorted.On(Handle{Node: node}.Encode())); got != node || !found {
		t.Errorf("got %x, %v", got, found)
	}
}
