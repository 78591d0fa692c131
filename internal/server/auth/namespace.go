package auth

import (
	"slices"
	"strings"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/model/feed"
	"github.com/kindred-db/kindred/internal/server/transport"
	"github.com/kindred-db/kindred/query/gql"
)

// permitNamespaces holds a call to the token's namespaces. It refuses any call that it does not know to keep within some.
func (b bearer) permitNamespaces(call transport.Call) error {
	if call.Route == transport.ChangesRoute {
		return b.permitFeed(call)
	}
	switch r := call.Request.(type) {
	case *pb.BeginTransactionRequest, *pb.RollbackRequest:
		return nil
	case interface{ GetKeys() []*pb.Key }:
		return firstError(r.GetKeys(), b.permitKey)
	case *pb.CommitRequest:
		return firstError(r.GetMutations(), func(m *pb.Mutation) error { return b.permitKey(keyOf(m)) })
	case *pb.RunQueryRequest:
		return b.permitQuery(call.Project, r.GetDatabaseId(), r.GetPartitionId(), r.GetQuery(), r.GetGqlQuery())
	case *pb.RunAggregationQueryRequest:
		return b.permitQuery(call.Project, r.GetDatabaseId(), r.GetPartitionId(), r.GetAggregationQuery().GetNestedQuery(), r.GetGqlQuery())
	}
	return dberr.New(dberr.Denied, "the token %q is limited to namespaces, and %s is about a whole project", b.Name, call.Name)
}

func (b bearer) permitFeed(call transport.Call) error {
	req, err := feed.ParseRequest(call.Project, call.HTTP.URL.RawQuery)
	if err != nil {
		return err
	}
	if len(req.Namespaces) == 0 {
		return dberr.New(dberr.Denied, "the token %q is limited to namespaces, so its change feed must name some of %q", b.Name, b.Namespaces)
	}
	return firstError(req.Namespaces, b.permitNamespace)
}

func firstError[T any](all []T, check func(T) error) error {
	for _, one := range all {
		if err := check(one); err != nil {
			return err
		}
	}
	return nil
}

func keyOf(m *pb.Mutation) *pb.Key {
	for _, e := range []*pb.Entity{m.GetInsert(), m.GetUpdate(), m.GetUpsert()} {
		if e != nil {
			return e.GetKey()
		}
	}
	return m.GetDelete()
}

func (b bearer) permitKey(key *pb.Key) error {
	if err := b.permitNamespace(key.GetPartitionId().GetNamespaceId()); err != nil {
		return err
	}
	return firstError(key.GetPath(), func(e *pb.Key_PathElement) error { return b.permitKind(e.GetKind()) })
}

// permitQuery need not look at ancestors, keys and cursors, since a query reads only its own partition.
func (b bearer) permitQuery(project, database string, id *pb.PartitionId, q *pb.Query, text *pb.GqlQuery) error {
	if err := b.permitNamespace(id.GetNamespaceId()); err != nil {
		return err
	}
	if text != nil {
		statement, err := gql.Parse(text, &pb.PartitionId{ProjectId: project, DatabaseId: database, NamespaceId: id.GetNamespaceId()})
		if err != nil {
			return err
		}
		q = statement.Query
		if q == nil {
			q = statement.Aggregation.GetNestedQuery()
		}
	}
	return firstError(q.GetKind(), func(k *pb.KindExpression) error { return b.permitKind(k.GetName()) })
}

func (b bearer) permitNamespace(namespace string) error {
	if !slices.Contains(b.Namespaces, namespace) {
		return dberr.New(dberr.Denied, "the token %q does not reach the namespace %.100q, only %q", b.Name, namespace, b.Namespaces)
	}
	return nil
}

func (b bearer) permitKind(kind string) error {
	if kind == "__namespace__" || strings.HasPrefix(kind, "__Stat_") && !strings.HasPrefix(kind, "__Stat_Ns_") {
		return dberr.New(dberr.Denied, "the token %q is limited to namespaces, and the kind %.100s describes them all", b.Name, kind)
	}
	return nil
}
