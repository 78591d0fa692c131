package devcluster

import (
	"context"
	"encoding/json"
	"net/http"
	"time"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"
	"google.golang.org/protobuf/encoding/protojson"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/model/entity"
)

// The controls that the console's consistency lab adds to the rest.
type (
	delayBody struct {
		Node   int `json:"Node"`
		Millis int `json:"Millis"`
	}
	queryBody struct {
		Node      int    `json:"Node"`
		Project   string `json:"Project"`
		Namespace string `json:"Namespace"`
		GQL       string `json:"GQL"`
	}
)

const (
	maxDelayMillis = 2000
	// relayTime leaves room for a few round trips at the longest delay.
	relayTime = 15 * time.Second
)

// serveDelay delays everything that a node sends to its peers or gets from them.
func (c *Cluster) serveDelay(ctx context.Context, b delayBody) error {
	if b.Millis < 0 || b.Millis > maxDelayMillis {
		return dberr.Invalidf("the delay is %d ms; give millis from 0 to %d", b.Millis, maxDelayMillis)
	}
	return c.change(ctx, []int{b.Node}, func() error {
		c.members[b.Node].delay.Store(int64(b.Millis) * int64(time.Millisecond))
		c.shapeAll()
		return nil
	})
}

// serveQuery runs GQL on any node, for a page that may call only the one that served it.
func (c *Cluster) serveQuery(r *http.Request, b queryBody) (json.RawMessage, error) {
	if err := c.CheckNode(b.Node); err != nil {
		return nil, err
	}
	n := c.Node(b.Node)
	if n == nil {
		return nil, dberr.New(dberr.Unavailable, "the node is stopped")
	}
	ctx, cancel := context.WithTimeout(r.Context(), relayTime)
	defer cancel()
	resp, err := n.Service.RunQuery(ctx, &pb.RunQueryRequest{
		ProjectId: b.Project, PartitionId: &pb.PartitionId{NamespaceId: b.Namespace},
		QueryType: &pb.RunQueryRequest_GqlQuery{GqlQuery: &pb.GqlQuery{QueryString: b.GQL, AllowLiterals: true}},
	})
	if err == nil {
		err = entity.Expand(resp.GetBatch().GetEntityResults()...)
	}
	if err != nil {
		return nil, err
	}
	return protojson.Marshal(resp)
}
