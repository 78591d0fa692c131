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
	"github.com/kindred-db/kindred/placement"
)

// The controls that the console's consistency lab adds to the rest.
type (
	cutBody struct {
		Node *int  `json:"node"`
		Cut  *bool `json:"cut"`
	}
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

// labState is all that the lab shows of the cluster. It is known without asking any peer.
type labState struct {
	Nodes    []labNode          `json:"nodes"`
	Settings placement.Settings `json:"settings"`
}

type labNode struct {
	NodeState
	ID string `json:"id"`
	// Reaches lists the other nodes that run, and are linked to this one.
	Reaches []int `json:"reaches"`
}

const (
	maxDelayMillis = 2000
	// relayTime leaves room for a few round trips at the longest delay.
	relayTime = 15 * time.Second
)

func (c *Cluster) labState(self int) (labState, error) {
	n := c.Node(self)
	if n == nil || !c.started.Load() {
		return labState{}, dberr.New(dberr.Unavailable, "the node is starting or stopping")
	}
	catalog := n.Cluster.Catalog()
	if catalog == nil {
		return labState{}, errStarting
	}
	state := labState{Settings: catalog.Settings}
	for i, described := range c.states(self) {
		m, reaches := c.members[i], []int{}
		for j, other := range c.members {
			if j != i && m.reaches(other) {
				reaches = append(reaches, j)
			}
		}
		state.Nodes = append(state.Nodes, labNode{described, m.id.String(), reaches})
	}
	return state, nil
}

// serveCut cuts one node off from every other, or joins it to those that are not cut off. The rest stay as they are.
func (c *Cluster) serveCut(ctx context.Context, b cutBody) error {
	if b.Node == nil || b.Cut == nil {
		return dberr.Invalidf(`name the node and say whether it is cut off, as in {"node": 1, "cut": true}`)
	}
	side := mainSide
	if *b.Cut {
		side = ownSide + *b.Node
	}
	return c.change(ctx, []int{*b.Node}, func() error {
		c.members[*b.Node].side.Store(int64(side))
		c.shapeAll()
		return c.freshen(ctx)
	})
}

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
