package e2e

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"cloud.google.com/go/datastore"
	pb "cloud.google.com/go/datastore/apiv1/datastorepb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/kindred-db/kindred/internal/client/dial"
	qt "github.com/kindred-db/kindred/internal/testkit/querymodel"
)

// nearLimits are requests that are each just under one of the limits.
var nearLimits = []struct {
	name  string
	calls int
	call  func(l *loaded) heavyCall
}{
	{"19,999 indexed values", 100, func(l *loaded) heavyCall {
		_, entities := longKeyed(1, 19_999)
		return l.putting(noParent, entities)
	}},
	{"117 MiB of index entries", 6, func(l *loaded) heavyCall {
		keys, entities := longKeyed(2, 10_000)
		return l.putting(func() *datastore.Key { return keys[0].Parent }, entities)
	}},
	{"500 keys of 100 elements", 100, func(l *loaded) heavyCall {
		return l.putting(func() (parent *datastore.Key) {
			for range 99 {
				parent = l.newKeys(1, parent)[0]
			}
			return parent
		}, blobs(500, 1))
	}},
	{"90,000 writes to a group", 6, func(l *loaded) heavyCall { return l.putting(l.newParent, blobs(90_000, 1)) }},
	{"500 transforms of 19,000 values", 100, func(l *loaded) heavyCall {
		held, added := qt.Props{"x": numbers(19_000)}, appending(numbers(19_500)[19_000:]).GetPropertyTransforms()
		return l.committing(func() *pb.Mutation {
			m := upsert(key("X", int(l.lastID.Add(1))), held)
			m.PropertyTransforms = added
			return m
		})
	}},
	{"an entity of 40,000 properties", 100, func(l *loaded) heavyCall {
		properties := qt.Props{}
		for n := range 40_000 {
			properties[fmt.Sprint("p", n)] = qt.Unindexed(n)
		}
		return l.committing(func() *pb.Mutation { return upsert(key("X", int(l.lastID.Add(1))), properties) })
	}},
	{"500 IDs", 1000, func(*loaded) heavyCall {
		return func(ctx context.Context, c *datastore.Client) error {
			_, err := c.AllocateIDs(ctx, slices.Repeat([]*datastore.Key{datastore.IncompleteKey("X", nil)}, 500))
			return err
		}
	}},
	{"a lookup of 1,000 entities of 4 kB", 200, func(l *loaded) heavyCall {
		keys := l.newKeys(1000, nil)
		_, err := l.clients[0].PutMulti(l.t.Context(), keys, blobs(1000, 4e3))
		check(l.t, err)
		return func(ctx context.Context, c *datastore.Client) error {
			return c.GetMulti(ctx, keys, make([]datastore.PropertyList, len(keys)))
		}
	}},
	{"a transaction that reads 99,000 keys", 4, func(l *loaded) heavyCall {
		return func(ctx context.Context, c *datastore.Client) error {
			_, err := c.RunInTransaction(ctx, func(tx *datastore.Transaction) error {
				keys := l.newKeys(99_000, l.newParent())
				for batch := range slices.Chunk(keys, 1000) {
					if err := tx.GetMulti(batch, make([]storedTask, len(batch))); err != nil && !isMissing(err) {
						return err
					}
				}
				_, err := tx.Put(keys[0], &storedTask{})
				return err
			})
			return err
		}
	}},
	{"a query of 30 branches and 90 filters", 1000, func(l *loaded) heavyCall {
		l.rank("X", 0, 10_000)
		var branches []string
		for n := range 30 {
			branches = append(branches, fmt.Sprintf("Rank > %d AND Rank < %d AND Rank <= 9999", n*300, n*300+5))
		}
		return l.querying("SELECT * FROM X WHERE "+strings.Join(branches, " OR "), 120, nil)
	}},
	{"GQL of 1 MB", 200, func(l *loaded) heavyCall {
		return l.querying("SELECT * FROM X WHERE"+strings.Repeat(" ", 1e6)+"Rank = 1", 0, nil)
	}},
}

func TestHeavyRequestsNearTheLimits(t *testing.T) {
	for _, c := range nearLimits {
		for _, clients := range []int{2, 100} {
			t.Run(c.name, func(t *testing.T) {
				l := startLoaded(t)
				l.measure(c.name, clients, c.calls, 1, c.call(l))
			})
		}
	}
}

func isMissing(err error) bool {
	each, many := errors.AsType[datastore.MultiError](err)
	return many && errors.Is(each[0], datastore.ErrNoSuchEntity)
}

// raw is for the requests that Google's client cannot make.
func (l *loaded) raw() pb.DatastoreClient {
	conn, err := dial.Conn(l.Node(0).Addr)
	check(l.t, err)
	l.t.Cleanup(func() { check(l.t, conn.Close()) })
	return pb.NewDatastoreClient(conn)
}

func (l *loaded) committing(next func() *pb.Mutation) heavyCall {
	client := l.raw()
	return func(ctx context.Context, _ *datastore.Client) error {
		_, err := client.Commit(ctx, &pb.CommitRequest{ProjectId: project, Mode: pb.CommitRequest_NON_TRANSACTIONAL, Mutations: []*pb.Mutation{next()}})
		return err
	}
}

// querying reads as of the time that at returns, or else of the present.
func (l *loaded) querying(gql string, wantRows int, at func() time.Time) heavyCall {
	client := l.raw()
	return func(ctx context.Context, _ *datastore.Client) error {
		req := &pb.RunQueryRequest{ProjectId: project, QueryType: &pb.RunQueryRequest_GqlQuery{GqlQuery: &pb.GqlQuery{QueryString: gql, AllowLiterals: true}}}
		if at != nil {
			req.ReadOptions = &pb.ReadOptions{ConsistencyType: &pb.ReadOptions_ReadTime{ReadTime: timestamppb.New(at().Truncate(time.Microsecond))}}
		}
		resp, err := client.RunQuery(ctx, req)
		if rows := len(resp.GetBatch().GetEntityResults()); err == nil && rows != wantRows {
			return fmt.Errorf("%d rows, not %d", rows, wantRows)
		}
		return err
	}
}
