// Package clustertest gives Kindred's own tests a cluster in their process, and Google's clients for it.
package clustertest

import (
	"testing"
	"time"

	"cloud.google.com/go/datastore"
	admin "cloud.google.com/go/datastore/admin/apiv1"
	pb "cloud.google.com/go/datastore/apiv1/datastorepb"
	"google.golang.org/api/option"
	"google.golang.org/grpc"

	"github.com/kindred-db/kindred/internal/client/dial"
	"github.com/kindred-db/kindred/internal/devcluster"
)

// Project is the one that the clients use.
const Project = "p"

// Cluster ends with its test.
type Cluster struct {
	*devcluster.Cluster
	t testing.TB
}

// Start returns a cluster on which no read is stale.
func Start(t testing.TB, config devcluster.Config) *Cluster {
	t.Helper()
	config.Fresh = true
	c, err := devcluster.Start(t.Context(), config)
	Check(t, err)
	t.Cleanup(func() { Check(t, c.Close()) })
	return &Cluster{c, t}
}

// Check ends the test at an error.
func Check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Eventually waits until a condition holds, or ends the test with its last complaint.
func Eventually(t testing.TB, condition func() error) {
	t.Helper()
	deadline := time.Now().Add(time.Minute)
	for err := condition(); err != nil; err = condition() {
		if time.Now().After(deadline) {
			t.Fatal(err)
		}
		time.Sleep(2 * time.Millisecond)
	}
}

func (c *Cluster) conn(node int) *grpc.ClientConn {
	c.t.Helper()
	conn, err := dial.Conn(c.Addr(node))
	Check(c.t, err)
	c.t.Cleanup(func() { _ = conn.Close() })
	return conn
}

// API returns Google's client that takes the API's own messages.
func (c *Cluster) API(node int) pb.DatastoreClient { return pb.NewDatastoreClient(c.conn(node)) }

// Admin returns Google's client for the admin API.
func (c *Cluster) Admin(node int) *admin.DatastoreAdminClient {
	c.t.Helper()
	client, err := admin.NewDatastoreAdminClient(c.t.Context(), option.WithGRPCConn(c.conn(node)), option.WithoutAuthentication(), option.WithTelemetryDisabled())
	Check(c.t, err)
	return client
}

// Client returns the client that applications use.
func (c *Cluster) Client(node int) *datastore.Client {
	c.t.Helper()
	client, err := dial.Client(c.t.Context(), c.Addr(node), Project)
	Check(c.t, err)
	c.t.Cleanup(func() { _ = client.Close() })
	return client
}

// Upserts returns a commit of entities, in the first one's database.
func Upserts(entities ...*pb.Entity) *pb.CommitRequest {
	p := entities[0].GetKey().GetPartitionId()
	req := &pb.CommitRequest{ProjectId: p.GetProjectId(), DatabaseId: p.GetDatabaseId(), Mode: pb.CommitRequest_NON_TRANSACTIONAL}
	for _, e := range entities {
		req.Mutations = append(req.Mutations, &pb.Mutation{Operation: &pb.Mutation_Upsert{Upsert: e}})
	}
	return req
}

// Put writes entities of one database through the first node.
func (c *Cluster) Put(entities ...*pb.Entity) {
	c.t.Helper()
	_, err := c.API(0).Commit(c.t.Context(), Upserts(entities...))
	Check(c.t, err)
}

// Query returns a request for a query in the default namespace.
func Query(q *pb.Query) *pb.RunQueryRequest {
	return &pb.RunQueryRequest{ProjectId: Project, QueryType: &pb.RunQueryRequest_Query{Query: q}}
}
