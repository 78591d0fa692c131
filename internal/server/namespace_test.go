package server_test

import (
	"errors"
	"testing"

	"cloud.google.com/go/datastore"
	pb "cloud.google.com/go/datastore/apiv1/datastorepb"
	"cloud.google.com/go/longrunning/autogen/longrunningpb"
	"google.golang.org/api/iterator"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/kindred-db/kindred/internal/opsapi"
)

func TestATokenKeepsToItsNamespaces(t *testing.T) {
	s, ctx := newSecured(t).serve(), t.Context()
	token := s.grant(opsapi.Grant{Name: "tenant", Role: "writer", Projects: []string{"shop"}, Namespaces: []string{"m"}})
	owner, tenant := must(s.as(s.mint("owner", "writer"), 0).Client(ctx, "shop")), must(s.as(token, 0).Client(ctx, "shop"))
	defer owner.Close()
	defer tenant.Close()
	key := func(namespace, name string) *datastore.Key {
		return &datastore.Key{Namespace: namespace, Kind: "Note", Name: name}
	}
	notes := func(namespace string) *datastore.Query { return datastore.NewQuery("Note").Namespace(namespace) }
	others := []string{"", "a", "z"}
	for _, namespace := range append(others, "m") {
		must(owner.Put(ctx, key(namespace, "n"), &note{namespace}))
	}
	calls := func(namespace string) map[string]error {
		ours, named := key("m", "n"), key(namespace, "n")
		gql := &pb.RunQueryRequest{ProjectId: "shop", PartitionId: &pb.PartitionId{NamespaceId: namespace},
			QueryType: &pb.RunQueryRequest_GqlQuery{GqlQuery: &pb.GqlQuery{QueryString: "SELECT * FROM Note"}}}
		return map[string]error{
			"get":         tenant.GetMulti(ctx, []*datastore.Key{ours, named}, make([]note, 2)),
			"put":         failure(tenant.PutMulti(ctx, []*datastore.Key{key("m", "o"), key(namespace, "p")}, []note{{"m"}, {"m"}})),
			"delete":      tenant.Delete(ctx, key(namespace, "p")),
			"transaction": failure(tenant.RunInTransaction(ctx, func(tx *datastore.Transaction) error { return tx.Get(named, new(note)) })),
			"query":       failure(tenant.GetAll(ctx, notes(namespace).KeysOnly(), nil)),
			"gql":         failure(s.rpcs(token, 0).RunQuery(ctx, gql)),
			"kinds":       failure(tenant.GetAll(ctx, datastore.NewQuery("__kind__").Namespace(namespace).KeysOnly(), nil)),
			"count":       failure(tenant.RunAggregationQuery(ctx, notes(namespace).NewAggregationQuery().WithCount("n"))),
			"allocate":    failure(tenant.AllocateIDs(ctx, []*datastore.Key{key(namespace, "")})),
			"reserve":     tenant.ReserveIDs(ctx, []*datastore.Key{{Namespace: namespace, Kind: "Note", ID: 7}}),
		}
	}
	for _, namespace := range append(others, "m") {
		for name, err := range calls(namespace) {
			if want := map[bool]codes.Code{false: codes.PermissionDenied}[namespace == "m"]; status.Code(err) != want {
				t.Errorf("%s in %q gave %v", name, namespace, err)
			}
		}
	}

	conn := must(s.as(token, 0).Conn())
	defer conn.Close()
	for name, err := range map[string]error{
		"namespaces": failure(tenant.GetAll(ctx, datastore.NewQuery("__namespace__").Namespace("m").KeysOnly(), nil)),
		"statistics": tenant.Get(ctx, &datastore.Key{Namespace: "m", Kind: "__Stat_Total__", Name: "total_entity_usage"}, new(note)),
		"operations": failure(longrunningpb.NewOperationsClient(conn).ListOperations(ctx, &longrunningpb.ListOperationsRequest{Name: "projects/shop"})),
	} {
		if status.Code(err) != codes.PermissionDenied {
			t.Errorf("%s gave %v", name, err)
		}
	}

	// The guard does not look inside a query, so these must find nothing of another namespace by themselves.
	for _, namespace := range others {
		theirs := owner.Run(ctx, notes(namespace))
		must(theirs.Next(nil))
		cursor := must(theirs.Cursor())
		for _, q := range []*datastore.Query{
			notes("m").Start(cursor), notes("m").End(cursor), notes("m").Ancestor(key(namespace, "n")), notes("m").FilterField("__key__", ">=", key(namespace, "a")),
		} {
			found := tenant.Run(ctx, q)
			for k, err := found.Next(nil); !errors.Is(err, iterator.Done) && status.Code(err) != codes.InvalidArgument; k, err = found.Next(nil) {
				if err != nil || k.Namespace != "m" {
					t.Fatalf("%v found %v, %v", q, k, err)
				}
			}
		}
	}
}
