package e2e

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"cloud.google.com/go/datastore"
	pb "cloud.google.com/go/datastore/apiv1/datastorepb"
	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"

	"github.com/kindred-db/kindred/internal/client/dial"
	"github.com/kindred-db/kindred/internal/model/entity"
	qt "github.com/kindred-db/kindred/internal/testkit/querymodel"
	"github.com/kindred-db/kindred/kindredtest"
)

// stub is Google's generated client, for the fields that its own client hides or checks first.
type stub struct {
	pb.DatastoreClient
	t *testing.T
}

func stubOf(t *testing.T, c *kindredtest.Cluster, node int) stub {
	conn, err := dial.Conn(c.Addr(node))
	check(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return stub{pb.NewDatastoreClient(conn), t}
}

func key(path ...any) *pb.Key { return qt.Key(project, path...) }

func upsert(key *pb.Key, properties qt.Props) *pb.Mutation {
	return &pb.Mutation{Operation: &pb.Mutation_Upsert{Upsert: qt.Entity(key, properties)}}
}

func (s stub) commit(mutations ...*pb.Mutation) (*pb.CommitResponse, error) {
	return s.Commit(s.t.Context(), &pb.CommitRequest{ProjectId: project, Mode: pb.CommitRequest_NON_TRANSACTIONAL, Mutations: mutations})
}

func (s stub) apply(m *pb.Mutation) *pb.MutationResult {
	s.t.Helper()
	resp, err := s.commit(m)
	check(s.t, err)
	return resp.GetMutationResults()[0]
}

func (s stub) lookup(keys ...*pb.Key) (*pb.LookupResponse, error) {
	return s.Lookup(s.t.Context(), &pb.LookupRequest{ProjectId: project, Keys: keys})
}

func (s stub) expect(key *pb.Key, properties qt.Props) {
	s.t.Helper()
	resp, err := s.lookup(key)
	check(s.t, err)
	if want := qt.Entity(key, properties); len(resp.GetFound()) != 1 || !proto.Equal(resp.GetFound()[0].GetEntity(), want) {
		s.t.Errorf("got %.2000v\nwant %.2000v", resp, want)
	}
}

func TestEveryValueReadsBackUnchanged(t *testing.T) {
	c := kindredtest.New(t)
	relative := datastore.NameKey("Child", "é\x00", datastore.IDKey("Parent", -7, nil))
	values := []any{
		nil, true, false, int64(0), int64(math.MinInt64), int64(math.MaxInt64), 0.0, -1.5, math.SmallestNonzeroFloat64, math.Inf(1), math.NaN(),
		"", "a\x00b 世界", strings.Repeat("x", 1500), []byte{}, []byte{0, 0xff}, relative, datastore.GeoPoint{Lat: -90, Lng: 180},
		time.UnixMicro(-1).UTC(), time.UnixMicro(1_700_000_000_123_456).UTC(),
		&datastore.Entity{Key: relative, Properties: []datastore.Property{{Name: "inner", Value: []any{int64(1), "two"}, NoIndex: true}}},
	}
	sent := datastore.PropertyList{
		{Name: "array", Value: values}, {Name: "dotted.name", Value: "a"}, {Name: "empty array", Value: []any{}},
		{Name: "long", Value: bytes.Repeat([]byte{0xfe}, 1501), NoIndex: true},
	}
	for i, v := range values {
		sent = append(sent, datastore.Property{Name: fmt.Sprintf("v%02d", i), Value: v}, datastore.Property{Name: fmt.Sprintf("v%02d unindexed", i), Value: v, NoIndex: true})
	}
	k, err := c.Client.Put(t.Context(), datastore.IncompleteKey("All", nil), &sent)
	check(t, err)
	var got datastore.PropertyList
	check(t, c.ClientOf(1).Get(t.Context(), k, &got))
	var queried []datastore.PropertyList
	_, err = c.ClientOf(2).GetAll(t.Context(), datastore.NewQuery("All"), &queried)
	check(t, err)
	byName := cmpopts.SortSlices(func(a, b datastore.Property) bool { return a.Name < b.Name })
	if diff := cmp.Diff([]datastore.PropertyList{sent, sent}, append(queried, got), byName, cmpopts.EquateNaNs(), cmpopts.EquateEmpty()); diff != "" {
		t.Error(diff)
	}
}

func TestValuesThatOtherClientsWrite(t *testing.T) {
	c := kindredtest.New(t)
	meaning := func(v *pb.Value, meaning int32) *pb.Value {
		v.Meaning = meaning
		return v
	}
	s, properties := stubOf(t, c, 0), qt.Props{
		"text": meaning(qt.Unindexed("long"), 15), "zipped": meaning(qt.Unindexed([]byte{1}), 22), "rating": meaning(qt.Value(100), 13),
		"user": qt.User("a@example.com", "example.com"), "vector": meaning(qt.Value([]any{1.0, 2.0}), 31), "mixed": []any{qt.Unindexed(1), 2},
		"first": time.Date(1, 1, 1, 0, 0, 0, 0, time.UTC), "last": time.Date(9999, 12, 31, 23, 59, 59, 999_999_000, time.UTC),
		"foreign": qt.Key("other", "__kind__", "K"), "keyless": qt.Props{}, "hidden": qt.Unindexed(qt.Props{"inner": 1}), "negative zero": math.Copysign(0, -1),
	}
	s.apply(upsert(key("K", 1), properties))
	stubOf(t, c, 1).expect(key("K", 1), properties)
	s.apply(upsert(key("K", 2), qt.Props{"t": time.Unix(-1, 1999)}))
	s.expect(key("K", 2), qt.Props{"t": time.Unix(-1, 1000)})
}

func TestPartitionsShareNothing(t *testing.T) {
	s := stubOf(t, kindredtest.New(t), 0)
	var keys []*pb.Key
	for i, p := range [][3]string{{"a", "", ""}, {"ab", "", ""}, {"a", "bbbb", ""}, {"a", "", "bbbb"}, {"a", "bbbb", "bbbb"}, {"example.com:a", "", ""}} {
		k := key("K", "same")
		k.PartitionId = &pb.PartitionId{ProjectId: p[0], DatabaseId: p[1], NamespaceId: p[2]}
		insert := &pb.Mutation{Operation: &pb.Mutation_Insert{Insert: qt.Entity(k, qt.Props{"n": i})}}
		_, err := s.Commit(t.Context(), &pb.CommitRequest{ProjectId: p[0], DatabaseId: p[1], Mode: pb.CommitRequest_NON_TRANSACTIONAL, Mutations: []*pb.Mutation{insert}})
		check(t, err)
		keys = append(keys, k)
	}
	for i, k := range keys {
		p := k.GetPartitionId()
		got, err := s.Lookup(t.Context(), &pb.LookupRequest{ProjectId: p.GetProjectId(), DatabaseId: p.GetDatabaseId(), Keys: []*pb.Key{k}})
		check(t, err)
		all, err := s.RunQuery(t.Context(), &pb.RunQueryRequest{
			ProjectId: p.GetProjectId(), DatabaseId: p.GetDatabaseId(), PartitionId: p, QueryType: &pb.RunQueryRequest_Query{Query: qt.Select("K", nil)},
		})
		check(t, err)
		results, want := append(got.GetFound(), all.GetBatch().GetEntityResults()...), qt.Entity(k, qt.Props{"n": i})
		if len(results) != 2 || !proto.Equal(results[0].GetEntity(), want) || !proto.Equal(results[1].GetEntity(), want) {
			t.Errorf("partition %v holds %v", p, results)
		}
	}
}

func TestInsertUpdateAndDelete(t *testing.T) {
	client, ctx := kindredtest.New(t).Client, t.Context()
	parent := datastore.NameKey("K", "parent", nil)
	child := datastore.NameKey("K", "child", parent)
	_, err := client.Mutate(ctx, datastore.NewUpdate(parent, &entry{1}))
	expectError(t, err, codes.NotFound, "")
	_, err = client.Mutate(ctx, datastore.NewInsert(parent, &entry{1}), datastore.NewUpsert(child, &entry{1}))
	check(t, err)
	// Within one group, even a commit with no transaction is whole.
	_, err = client.Mutate(ctx, datastore.NewUpdate(child, &entry{2}), datastore.NewInsert(parent, &entry{2}))
	expectError(t, err, codes.AlreadyExists, "")
	check(t, errors.Join(client.Delete(ctx, parent), client.Delete(ctx, parent)))
	var got entry
	if err := client.Get(ctx, parent, &got); !errors.Is(err, datastore.ErrNoSuchEntity) {
		t.Errorf("a deleted entity gives %v", err)
	}
	check(t, client.Get(ctx, child, &got))
	if got.N != 1 {
		t.Errorf("the child is %v", got)
	}
}

func TestBaseVersions(t *testing.T) {
	s, k := stubOf(t, kindredtest.New(t), 0), key("K", 1)
	based := func(n int, version int64) *pb.Mutation {
		m := upsert(k, qt.Props{"n": n})
		m.ConflictDetectionStrategy = &pb.Mutation_BaseVersion{BaseVersion: version}
		return m
	}
	first := s.apply(based(1, 0))
	second := s.apply(based(2, first.GetVersion()))
	if first.GetConflictDetected() || second.GetVersion() <= first.GetVersion() || !proto.Equal(second.GetCreateTime(), first.GetUpdateTime()) {
		t.Errorf("two writes gave %v and %v", first, second)
	}
	timed := upsert(k, nil)
	timed.ConflictDetectionStrategy = &pb.Mutation_UpdateTime{UpdateTime: first.GetUpdateTime()}
	for _, stale := range []*pb.Mutation{based(3, 0), based(3, first.GetVersion()), timed} {
		if got := s.apply(stale); !got.GetConflictDetected() || got.GetVersion() != second.GetVersion() {
			t.Errorf("a stale write gave %v", got)
		}
		stale.ConflictResolutionStrategy = pb.Mutation_FAIL
		_, err := s.commit(stale)
		expectError(t, err, codes.FailedPrecondition, "")
	}
	_, err := s.commit(based(3, second.GetVersion()+1))
	expectError(t, err, codes.InvalidArgument, "greater than the stored version")
	if same := s.apply(based(2, second.GetVersion())); !proto.Equal(same, second) {
		t.Errorf("a write that changes nothing gave %v, after %v", same, second)
	}
	s.expect(k, qt.Props{"n": 2})
}

func TestMasksAndTransforms(t *testing.T) {
	c := kindredtest.New(t)
	s, k := stubOf(t, c, 1), key("K", 1)
	s.apply(upsert(k, qt.Props{"n": 1, "high": 5, "low": 5, "tags": []any{"a", "b"}, "dropped": 1, "inner": qt.Props{"x": 1, "y": 1}}))
	masked := upsert(k, qt.Props{"ignored": 1, "inner": qt.Props{"x": 2}})
	masked.PropertyMask = &pb.PropertyMask{Paths: []string{"inner.x", "dropped"}}
	s.apply(masked)
	_, err := c.Client.Mutate(t.Context(), datastore.NewUpdate(datastore.IDKey("K", 1, nil), &entry{}).WithPropertyMask().WithTransforms(
		datastore.Increment("n", 2), datastore.Maximum("high", 7.5), datastore.Minimum("low", 9),
		datastore.AppendMissingElements("tags", "b", "c"), datastore.RemoveAllFromArray("tags", "a")))
	check(t, err)
	s.expect(k, qt.Props{"n": 3, "high": 7.5, "low": 5, "tags": []any{"b", "c"}, "inner": qt.Props{"x": 2, "y": 1}})

	part, err := s.Lookup(t.Context(), &pb.LookupRequest{ProjectId: project, Keys: []*pb.Key{k}, PropertyMask: &pb.PropertyMask{Paths: []string{"inner.y"}}})
	check(t, err)
	if !proto.Equal(part.GetFound()[0].GetEntity(), qt.Entity(k, qt.Props{"inner": qt.Props{"y": 1}})) {
		t.Errorf("a masked lookup gave %v", part)
	}

	stamped := upsert(k, nil)
	stamped.PropertyTransforms = []*pb.PropertyTransform{{Property: "at", TransformType: &pb.PropertyTransform_SetToServerValue{SetToServerValue: pb.PropertyTransform_REQUEST_TIME}}}
	result := s.apply(stamped)
	at := result.GetTransformResults()[0].GetTimestampValue().AsTime()
	s.expect(k, qt.Props{"at": at})
	if at.Nanosecond()%1e6 != 0 || result.GetUpdateTime().AsTime().Sub(at).Abs() > patience {
		t.Errorf("the request time is %v, in %v", at, result)
	}
}

func TestAllocatedIDsAreNewAndNeverReserved(t *testing.T) {
	// One node, so that the IDs to come are known.
	c, ctx := kindredtest.New(t, kindredtest.Nodes(1)), t.Context()
	taken, incomplete := map[int64]bool{}, datastore.IncompleteKey("K", nil)
	for counter := uint64(1); counter < 400; counter += 2 {
		k := datastore.IDKey("K", entity.ScatteredID(counter), nil)
		taken[k.ID] = true
		if counter%4 == 1 {
			check(t, c.Client.ReserveIDs(ctx, []*datastore.Key{k}))
		} else {
			_, err := c.Client.Put(ctx, k, &entry{})
			check(t, err)
		}
	}
	for range 2 {
		allocated, err := c.Client.AllocateIDs(ctx, slices.Repeat([]*datastore.Key{incomplete}, 50))
		check(t, err)
		put, err := c.Client.PutMulti(ctx, slices.Repeat([]*datastore.Key{incomplete}, 50), make([]entry, 50))
		check(t, err)
		for _, k := range append(allocated, put...) {
			if taken[k.ID] || k.ID <= 0 || k.ID >= 1<<53 {
				t.Fatalf("got the ID %d", k.ID)
			}
			taken[k.ID] = true
		}
		c.Restart(0)
	}
}

func TestLargeLookupDefersKeys(t *testing.T) {
	c := kindredtest.New(t)
	type blob struct {
		Data []byte `datastore:",noindex"`
	}
	var keys []*datastore.Key
	var raw []*pb.Key
	var blobs []blob
	for n := 1; n <= 9; n++ {
		keys, raw = append(keys, datastore.IDKey("K", int64(n), nil)), append(raw, key("K", n))
		blobs = append(blobs, blob{bytes.Repeat([]byte{byte(n)}, 1_048_000)})
	}
	_, err := c.Client.PutMulti(t.Context(), keys, blobs)
	check(t, err)
	// This client, like Google's, takes no reply above 4 MiB.
	resp, err := stubOf(t, c, 1).lookup(append(raw, key("K", "absent"))...)
	check(t, err)
	if found, deferred := len(resp.GetFound()), len(resp.GetDeferred()); found == 0 || deferred == 0 || found+deferred+len(resp.GetMissing()) != 10 {
		t.Errorf("%d found, %d deferred and %d missing", found, deferred, len(resp.GetMissing()))
	}
	got := make([]blob, len(keys))
	check(t, c.ClientOf(2).GetMulti(t.Context(), keys, got))
	if !slices.EqualFunc(got, blobs, func(a, b blob) bool { return bytes.Equal(a.Data, b.Data) }) {
		t.Error("the blobs came back changed")
	}
}
