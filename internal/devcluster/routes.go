package devcluster

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"time"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"
	"google.golang.org/genproto/googleapis/rpc/code"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/model/entity"
	"github.com/kindred-db/kindred/internal/opsapi"
	"github.com/kindred-db/kindred/internal/server/transport"
	"github.com/kindred-db/kindred/placement"
	"github.com/kindred-db/kindred/query/gql"
)

// The bodies of the controls. A missing project means every project.
type (
	projectBody struct {
		Project string `json:"project"`
	}
	groupsBody struct {
		Project  string `json:"project"`
		Database string `json:"database"`
		// Groups are GQL key literals.
		Groups []string `json:"groups"`
	}
	failureBody struct {
		Project string `json:"project"`
		Code    string `json:"code"`
		Count   *int   `json:"count"`
	}
	partBody struct {
		failureBody
		Groups *int `json:"groups"`
	}
	ceilingBody struct {
		Rate  *float64 `json:"rate"`
		Burst *int     `json:"burst"`
	}
	advanceBody struct {
		Project string  `json:"project"`
		Seconds float64 `json:"seconds"`
	}
	nodeBody struct {
		Node *int `json:"node"`
	}
	nodesBody struct {
		Nodes []int `json:"nodes"`
	}
)

// NodeState describes a node to the controls' clients.
type NodeState struct {
	Node        int    `json:"node"`
	Addr        string `json:"addr"`
	Running     bool   `json:"running"`
	Isolated    bool   `json:"isolated"`
	DelayMillis int64  `json:"delayMillis"`
	// Answering marks the node that was asked.
	Answering bool `json:"answering"`
}

func control[Body any](name string, do func(context.Context, Body) error) transport.HTTPRoute {
	return transport.JSONRoute(transport.Route{Name: "Test." + name, Access: transport.Admin}, "POST "+opsapi.ControlsPath+name,
		func(r *http.Request, body Body) (struct{}, error) { return struct{}{}, do(r.Context(), body) })
}

// googleControl is one of the routes of Google's emulator, which answer with a line of text.
func googleControl(path, answer string, do func(*http.Request) error) transport.HTTPRoute {
	return transport.HTTPRoute{
		Route: transport.Route{Name: "Emulator" + path, Access: transport.Admin}, Pattern: "POST " + path,
		Handle: func(w http.ResponseWriter, r *http.Request) error {
			if err := do(r); err != nil {
				return err
			}
			w.Header().Set("Content-Type", "text/plain; charset=utf-8")
			_, err := fmt.Fprintln(w, answer)
			return err
		},
	}
}

// routes are the controls on the client port of node self.
func (c *Cluster) routes(self int) []transport.HTTPRoute {
	onOther := func(do func(context.Context, int) error) func(context.Context, nodeBody) error {
		return func(ctx context.Context, b nodeBody) error {
			switch {
			case b.Node == nil:
				return dberr.Invalidf(`name the node, as in {"node": 1}`)
			case *b.Node == self:
				return dberr.Invalidf("node %d cannot stop while it answers this request; ask another node", self)
			}
			return do(ctx, *b.Node)
		}
	}
	return []transport.HTTPRoute{
		googleControl("/reset", "Resetting...", c.serveReset),
		googleControl("/shutdown", "Shutting down...", c.serveShutdown),
		googleControl("/_ah/admin/quit", "Shutting down...", c.serveShutdown),
		googleControl("/persist", "Persisting...", func(*http.Request) error {
			if c.config.Dir == "" {
				return dberr.New(dberr.Internal, "this cluster keeps its data in memory")
			}
			return nil // Every commit was synced before it was answered.
		}),
		c.filesRoute(self),
		c.getDatabaseRoute(self),
		c.updateDatabaseRoute(),
		c.listFieldsRoute(),
		c.getFieldRoute(),
		c.updateFieldRoute(),

		control("reset", func(ctx context.Context, b projectBody) error { return c.Reset(ctx, b.Project) }),
		control("hold", withKeys(func(ctx context.Context, project string, keys ...entity.Key) error {
			return c.Hold(ctx, self, project, keys...)
		})),
		control("release", withKeys(c.Release)),
		control("catch-up", func(ctx context.Context, b projectBody) error { return c.CatchUp(ctx, b.Project) }),
		control("hold-indexes", func(ctx context.Context, b projectBody) error { return c.HoldIndexes(ctx, b.Project) }),
		control("release-indexes", func(_ context.Context, b projectBody) error { return c.ReleaseIndexes(b.Project) }),
		control("fail-commits", func(_ context.Context, b failureBody) error { return c.queue(b, "ABORTED", Failure{Effect: Nothing}) }),
		control("lose-replies", func(_ context.Context, b failureBody) error {
			return c.queue(b, "UNAVAILABLE", Failure{Effect: Everything})
		}),
		control("apply-in-part", func(_ context.Context, b partBody) error {
			return c.queue(b.failureBody, "UNKNOWN", Failure{Effect: SomeGroups, Groups: valueOr(b.Groups, 1)})
		}),
		control("ceiling", func(ctx context.Context, b ceilingBody) error {
			google := placement.DefaultSettings()
			return c.SetCeiling(ctx, valueOr(b.Rate, google.CommitRate), valueOr(b.Burst, google.CommitBurst))
		}),
		control("advance-ttl", func(ctx context.Context, b advanceBody) error {
			return c.AdvanceTTL(ctx, b.Project, time.Duration(max(min(b.Seconds, 2*maxTTLLead.Seconds()), -1)*float64(time.Second)))
		}),
		control("stop", onOther(c.Stop)),
		control("restart", onOther(c.Restart)),
		control("partition", func(ctx context.Context, b nodesBody) error { return c.Partition(ctx, b.Nodes...) }),
		control("heal", func(ctx context.Context, _ struct{}) error { return c.Heal(ctx) }),
		transport.JSONRoute(transport.Route{Name: "Test.nodes", Access: transport.Read}, "GET "+opsapi.ControlsPath+"nodes",
			func(*http.Request, struct{}) ([]NodeState, error) { return c.states(self), nil }),
		transport.JSONRoute(transport.Route{Name: "Test.lab", Access: transport.Read}, "GET "+opsapi.ControlsPath+"lab",
			func(*http.Request, struct{}) (labState, error) { return c.labState(self) }),
		control("cut", c.serveCut),
		control("delay", c.serveDelay),
		transport.JSONRoute(transport.Route{Name: "Test.query", Access: transport.Admin}, "POST "+opsapi.ControlsPath+"query", c.serveQuery),
	}
}

func valueOr[T any](given *T, otherwise T) T { return *cmp.Or(given, &otherwise) }

// serveReset takes the project from the URL. It must not take a project that it was not given rightly for none.
func (c *Cluster) serveReset(r *http.Request) error {
	const emptyBody = int64(len("{}\r\n"))
	project := r.URL.Query().Get("project")
	// A body that comes in chunks has no length to go by.
	size, err := io.Copy(io.Discard, io.LimitReader(r.Body, emptyBody+1))
	if project == "" && r.URL.RawQuery != "" || size > emptyBody || err != nil {
		return dberr.Invalidf("POST /reset erases everything, and POST /reset?project=ID one project; it takes nothing else")
	}
	return c.Reset(r.Context(), project)
}

func (c *Cluster) serveShutdown(*http.Request) error {
	if c.config.Shutdown == nil {
		return dberr.New(dberr.Denied, "only kindred emulator shuts down on request")
	}
	c.config.Shutdown()
	return nil
}

func (c *Cluster) states(self int) (all []NodeState) {
	for i, m := range c.members {
		all = append(all, NodeState{i, m.addr, m.run.Load() != nil, m.side.Load() != mainSide, time.Duration(m.delay.Load()).Milliseconds(), i == self})
	}
	return all
}

func (c *Cluster) queue(b failureBody, usualCode string, f Failure) error {
	number, known := code.Code_value[cmp.Or(b.Code, usualCode)]
	if !known {
		return dberr.Invalidf("%.40q is not the name of a gRPC code, such as ABORTED or UNAVAILABLE", b.Code)
	}
	f.Project, f.Count, f.Kind = b.Project, valueOr(b.Count, 1), dberr.Kind(number)
	return c.Fail(f)
}

func withKeys(do func(ctx context.Context, project string, keys ...entity.Key) error) func(context.Context, groupsBody) error {
	return func(ctx context.Context, b groupsBody) error {
		keys := make([]entity.Key, len(b.Groups))
		for i, literal := range b.Groups {
			partition, err := entity.NewPartition(b.Project, b.Database, nil)
			if err != nil {
				return err
			}
			key, err := gql.ParseKey(literal, &pb.PartitionId{ProjectId: b.Project, DatabaseId: b.Database})
			if err == nil {
				keys[i], err = partition.ReadKey(key)
			}
			if err != nil {
				return fmt.Errorf("group %.100q: %w", literal, err)
			}
		}
		return do(ctx, b.Project, keys...)
	}
}
