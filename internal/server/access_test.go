package server_test

import (
	"context"
	"regexp"
	"slices"
	"strings"
	"testing"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"
	"google.golang.org/grpc"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/client/dial"
	"github.com/kindred-db/kindred/internal/server/transport"
)

// scope is what a route concerns.
type scope uint8

const (
	wholeCluster scope = iota
	oneProject
	noData
	theTokens
	// backups are about the whole cluster, and are all that the role backup opens.
	backups
)

type rule struct {
	access transport.Access
	scope  scope
}

// rules say who may call what, apart from the routes' own declarations. A new route needs a place here.
var rules = map[rule]string{
	{transport.Public, noData}: `root healthz readyz CaughtUp Health.Check Health.List Health.Watch Console ConsoleFile`,
	{transport.Read, noData}:   `ServerReflection.ServerReflectionInfo`,

	{transport.AnyToken, noData}:      `Cluster Layout`,
	{transport.Monitor, wholeCluster}: `Status Metrics`,

	{transport.Read, oneProject}: `Datastore.Lookup Datastore.RunQuery Datastore.RunAggregationQuery Datastore.BeginTransaction
		Datastore.Rollback Operations.ListOperations Operations.GetOperation Operations.WaitOperation DatabasesOfProject Changes`,
	{transport.Write, oneProject}: `Datastore.Commit Datastore.AllocateIds Datastore.ReserveIds`,
	{transport.Admin, oneProject}: `Operations.CancelOperation Operations.DeleteOperation Load SnapshotProject PinProject ScanProject
		CheckRevertProject PlanRevertProject RevertProject`,

	{transport.Read, wholeCluster}: `DatastoreAdmin.GetIndex DatastoreAdmin.ListIndexes GetIndexes SuggestIndexes GetTTL
		GetSettings Group Top Waits Databases GetLeaveProgress Test.nodes Test.lab Emulator.getDatabase Emulator.getField Emulator.listFields`,
	{transport.Admin, wholeCluster}: `DatastoreAdmin.CreateIndex DatastoreAdmin.DeleteIndex DatastoreAdmin.ExportEntities
		DatastoreAdmin.ImportEntities DeclareIndexes DropIndex ChangeSettings Check Profile Leave FinishUpgrade
		Purge GetPurge CountExpired SetTTL RemoveTTL GetDeletions CountDeletion BeginDeletion CancelDeletion
		BeginRestore RestoreLoad RestoreReserve FinishRestore AbandonRestore CheckRevertCluster PlanRevertCluster RevertCluster
		RefuseControl Emulator/reset Emulator/shutdown Emulator/_ah/admin/quit Emulator/persist Emulator.files Emulator.updateDatabase Emulator.updateField
		Test.reset Test.hold Test.release Test.catch-up Test.hold-indexes Test.release-indexes Test.fail-commits
		Test.lose-replies Test.apply-in-part Test.ceiling Test.advance-ttl Test.stop Test.restart Test.partition Test.cut Test.heal Test.delay Test.query`,
	{transport.Admin, theTokens}: `CreateToken ListTokens RotateToken RevokeToken`,
	{transport.Admin, backups}:   `SnapshotCluster PinCluster ScanCluster RecordBackup`,
}

// errReached stands in for every handler, since some would erase the data or stop the node.
var errReached = dberr.New(dberr.Exists, "reached")

// caller is someone who tries each route for the project "ours".
type caller struct {
	token string
	// access is zero for a caller whom the cluster does not know.
	access             transport.Access
	project            string
	keyholder, backsUp bool
}

func (c caller) deserves(r rule) dberr.Kind {
	switch {
	case r.access == transport.Public, c.keyholder && r.scope == theTokens, c.backsUp && r.scope == backups:
		return errReached.Kind
	case c.keyholder:
		return dberr.Denied
	case c.access == 0:
		return dberr.Unauthenticated
	case c.access >= r.access && (c.project == "" || r.scope == noData || (r.scope == oneProject && c.project == "ours")):
		return errReached.Kind
	}
	return dberr.Denied
}

func TestEveryRouteHoldsEveryCallerToItsRule(t *testing.T) {
	ruleOf := map[string]rule{}
	for r, names := range rules {
		for name := range strings.FieldsSeq(names) {
			ruleOf[name] = r
		}
	}
	for name, start := range map[string]func(*secured) *secured{"serve": (*secured).serve, "dev": func(s *secured) *secured { return s.dev(1) }} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, trying := newSecured(t), make(chan struct{})
			s.config.API.Interceptors = []transport.Interceptor{standIn(trying)}
			callers := callersOf(start(s))
			close(trying)
			for who, c := range callers {
				target := s.as(c.token, 0)
				conn := must(target.Conn())
				defer conn.Close()
				for _, route := range s.servers[0].Routes() {
					r, ruled := ruleOf[route.Name]
					outcomes := try(t.Context(), target, conn, route)
					if !ruled || len(outcomes) == 0 {
						t.Fatalf("the route %+v has no rule in this test, or no way to it", route)
					}
					for way, err := range outcomes {
						if want := c.deserves(r); dberr.Kind(status.Code(err)) != want {
							t.Errorf("%s, calling %s as %s, got %v; want the code %d", who, route.Name, way, err, want)
						}
					}
				}
			}
		})
	}
}

func standIn(trying <-chan struct{}) transport.Interceptor {
	return func(ctx context.Context, call transport.Call, next func(context.Context) error) error {
		select {
		case <-trying:
			if !call.Refused {
				return errReached
			}
		default:
		}
		return next(ctx)
	}
}

func callersOf(s *secured) map[string]caller {
	callers := map[string]caller{
		"no token":        {},
		"a made-up token": {token: "kindred_made_up"},
		"a revoked admin": {token: s.mint("gone", "admin")},
		"the cluster key": {token: s.keyholder(), keyholder: true},
		"a monitor":       {token: s.mint("monitor", "monitor"), access: transport.Monitor},
		"a backup":        {token: s.mint("backup", "backup"), access: transport.AnyToken, backsUp: true},
	}
	s.revoke("gone")
	for role, access := range map[string]transport.Access{"reader": transport.Read, "writer": transport.Write, "admin": transport.Admin} {
		callers[role] = caller{token: s.mint(role, role), access: access}
		for _, project := range []string{"ours", "theirs"} {
			name := role + "-of-" + project
			callers[name] = caller{token: s.mint(name, role, project), access: access, project: project}
		}
	}
	return callers
}

var wildcard, stableVersion = regexp.MustCompile(`\{[^}]*\}`), regexp.MustCompile(`^/v1/`)

// try calls a route in each way that there is to it.
func try(ctx context.Context, target dial.Target, conn *grpc.ClientConn, route transport.Listed) map[string]error {
	outcomes, body := map[string]error{}, ""
	if route.Method != "" {
		request := requestFor(route.Method)
		outcomes["gRPC"] = conn.Invoke(ctx, route.Method, request, request)
		if _, commit := request.(*pb.CommitRequest); commit {
			body = protojson.Format(request)
		}
	}
	if route.Pattern != "" {
		words := strings.Fields("GET " + route.Pattern)
		method, path := words[len(words)-2], strings.NewReplacer("{project}", "ours", "{$}", "").Replace(words[len(words)-1])
		path = wildcard.ReplaceAllString(path, "1")
		paths := []string{path}
		if route.Method != "" { // Datastore's RPCs are served under an older version too.
			paths = append(paths, stableVersion.ReplaceAllString(path, "/v1beta3/"))
		}
		for _, path := range slices.Compact(paths) {
			_, outcomes[method+" "+path] = target.Stream(ctx, method, path, "application/json", strings.NewReader(body))
		}
	}
	return outcomes
}

// requestFor returns a request that names the project "ours", if it can name one.
func requestFor(method string) proto.Message {
	if strings.HasSuffix(method, "/Commit") {
		return &pb.CommitRequest{ProjectId: "ours", Mutations: []*pb.Mutation{{}}}
	}
	name := protoreflect.FullName(strings.ReplaceAll(method[1:], "/", "."))
	input := must(protoregistry.GlobalFiles.FindDescriptorByName(name)).(protoreflect.MethodDescriptor).Input()
	request := dynamicpb.NewMessage(input)
	for field, value := range map[protoreflect.Name]string{"project_id": "ours", "name": "projects/ours/operations/1"} {
		if found := input.Fields().ByName(field); found != nil {
			request.Set(found, protoreflect.ValueOfString(value))
		}
	}
	return request
}
