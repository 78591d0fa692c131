package e2e

import (
	"slices"
	"strings"
	"testing"
	"time"

	"cloud.google.com/go/datastore"
	pb "cloud.google.com/go/datastore/apiv1/datastorepb"
	"google.golang.org/genproto/googleapis/type/latlng"
	"google.golang.org/grpc/codes"

	qt "github.com/kindred-db/kindred/internal/testkit/querymodel"
	"github.com/kindred-db/kindred/kindredtest"
)

func holding(v any) *pb.Mutation { return upsert(key("K", 1), qt.Props{"x": v}) }

func xs(n int) string { return strings.Repeat("x", n) }

func numbers(n int) (values []any) {
	for i := range n {
		values = append(values, i)
	}
	return values
}

func inNamespace(name string) *pb.Mutation {
	k := key("K", 1)
	k.PartitionId.NamespaceId = name
	return upsert(k, nil)
}

func appending(values []any) *pb.Mutation {
	m := upsert(key("K", 1), nil)
	m.PropertyTransforms = []*pb.PropertyTransform{{Property: "x", TransformType: &pb.PropertyTransform_AppendMissingElements{AppendMissingElements: qt.Value(values).GetArrayValue()}}}
	return m
}

// expectRefused sends mutations behind a good one in another group, which must not be written either.
func (s stub) expectRefused(words string, mutations ...*pb.Mutation) {
	s.t.Helper()
	witness := key("Witness", 1)
	_, err := s.commit(append([]*pb.Mutation{upsert(witness, nil)}, mutations...)...)
	expectError(s.t, err, codes.InvalidArgument, words)
	if resp, err := s.lookup(witness); err != nil || len(resp.GetFound()) > 0 {
		s.t.Fatalf("after the commit that was to fail with %q: %v, %v", words, resp, err)
	}
}

func TestEachLimitIsExact(t *testing.T) {
	s := stubOf(t, kindredtest.New(t), 0)
	for _, c := range []struct {
		limit int
		words string
		sized func(n int) *pb.Mutation
	}{
		{1500, "kind is longer than 1500", func(n int) *pb.Mutation { return upsert(key(xs(n), 1), nil) }},
		{1500, "name is longer than 1500", func(n int) *pb.Mutation { return upsert(key("K", xs(n)), nil) }},
		{1500, "longer than 1500", func(n int) *pb.Mutation { return upsert(key("K", 1), qt.Props{xs(n): 1}) }},
		{1500, "dotted name", func(n int) *pb.Mutation { return holding(qt.Props{xs(n - 2): 1}) }},
		{100, "100 elements", func(n int) *pb.Mutation { return upsert(key(slices.Repeat([]any{"K", 1}, n)...), nil) }},
		{100, "namespace", func(n int) *pb.Mutation { return inNamespace(xs(n)) }},
		{1500, `"x" is longer than 1500`, func(n int) *pb.Mutation { return holding(xs(n)) }},
		{1500, `"x" is longer than 1500`, func(n int) *pb.Mutation { return holding([]byte(xs(n))) }},
		{1_048_487, "longer than 1048487", func(n int) *pb.Mutation { return holding(qt.Unindexed(xs(n))) }},
		{20_000, "Too many indexed properties", func(n int) *pb.Mutation { return holding(numbers(n)) }},
		{500, "at most 500 transforms", func(n int) *pb.Mutation { return appending(numbers(n)) }},
		{1_048_572, "entity is too big", func(n int) *pb.Mutation {
			// An entity costs 32 bytes, this key 26, and these two names 2 each.
			return upsert(key("K", 1), qt.Props{"x": qt.Unindexed(make([]byte, 600_000)), "y": qt.Unindexed(make([]byte, n-600_000-62))})
		}},
		{20, "more than 20 deep", func(n int) *pb.Mutation {
			var v any
			for range n {
				v = qt.Props{"x": v}
			}
			return holding(v)
		}},
	} {
		if _, err := s.commit(c.sized(c.limit)); err != nil {
			t.Errorf("at the limit of %d (%s): %.300v", c.limit, c.words, err)
		}
		s.expectRefused(c.words, c.sized(c.limit+1))
	}
}

func TestMalformedMutationsWriteNothing(t *testing.T) {
	s := stubOf(t, kindredtest.New(t), 0)
	for words, m := range map[string]*pb.Mutation{
		"must be an insert":        {},
		"Key path is empty":        upsert(nil, nil),
		"must not be incomplete":   upsert(key("K", nil, "K", 1), nil),
		"incomplete: [K: ]":        {Operation: &pb.Mutation_Delete{Delete: key("K", nil)}},
		"Must not be zero":         upsert(key("K", 0), nil),
		"kind is the empty":        upsert(key("", 1), nil),
		"name is the empty":        upsert(key("K", ""), nil),
		`"__k__" is reserved`:      upsert(key("__k__", 1), nil),
		`"__p__" is reserved`:      holding(qt.Props{"__p__": 1}),
		`"a b" is not valid`:       inNamespace("a b"),
		"longer than 6144":         upsert(key(xs(1500), xs(1500), xs(1500), xs(1500), xs(200), 1), nil),
		"mismatched databases":     upsert(qt.Key("other", "K", 1), nil),
		"does not contain a value": holding(&pb.Value{}),
		"Nested arrays":            holding([]any{[]any{1}}),
		"cannot be set on a list":  holding(qt.Unindexed([]any{1})),
		"years 1 to 9999":          holding(time.Date(10000, 1, 1, 0, 0, 0, 0, time.UTC)),
		"latitude":                 holding(&latlng.LatLng{Latitude: 91}),
		"multiple mutations":       upsert(key("Witness", 1), nil),
	} {
		s.expectRefused(words, m)
	}
}

func TestRequestLimits(t *testing.T) {
	c, ctx := kindredtest.New(t), t.Context()
	s := stubOf(t, c, 0)
	var heavy []*pb.Mutation
	for n := range 11 {
		heavy = append(heavy, upsert(key("K", n+1), qt.Props{"x": qt.Unindexed(xs(1_000_000))}))
	}
	s.expectRefused("10", heavy...)

	// There is no cap on the number of mutations.
	parent := datastore.NameKey("K", "parent", nil)
	incomplete := slices.Repeat([]*datastore.Key{datastore.IncompleteKey("K", parent)}, 1001)
	var pending []*datastore.PendingKey
	commit, err := c.Client.RunInTransaction(ctx, func(tx *datastore.Transaction) (err error) {
		pending, err = tx.PutMulti(incomplete, make([]entry, len(incomplete)))
		return err
	})
	check(t, err)
	var keys []*datastore.Key
	for _, p := range pending {
		keys = append(keys, commit.Key(p))
	}
	check(t, c.Client.GetMulti(ctx, keys[:1000], make([]entry, 1000)))
	expectError(t, c.Client.GetMulti(ctx, keys, make([]entry, 1001)), codes.InvalidArgument, "more than 1000 keys")
	_, err = c.Client.AllocateIDs(ctx, incomplete[:500])
	check(t, err)
	_, err = c.Client.AllocateIDs(ctx, incomplete[:501])
	expectError(t, err, codes.InvalidArgument, "more than 500 keys")
}

// A limit that only the stored entity can pass is met while the entry is applied, on every replica.
func TestMergingPastLimitIsRefused(t *testing.T) {
	s := stubOf(t, kindredtest.New(t), 0)
	half := qt.Unindexed(xs(600_000))
	s.apply(holding(half))
	more := upsert(key("K", 1), qt.Props{"y": half})
	more.PropertyMask = &pb.PropertyMask{Paths: []string{"y"}}
	_, err := s.commit(more)
	expectError(t, err, codes.InvalidArgument, "entity is too big")
	s.expect(key("K", 1), qt.Props{"x": half})

	s.apply(holding(numbers(20_000)))
	more = appending([]any{-1})
	more.PropertyMask = &pb.PropertyMask{}
	_, err = s.commit(more)
	expectError(t, err, codes.InvalidArgument, "Too many indexed properties")
}
