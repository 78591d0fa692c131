package server_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"cloud.google.com/go/datastore"
	"cloud.google.com/go/datastore/admin/apiv1/adminpb"
	"golang.org/x/sync/errgroup"

	"github.com/kindred-db/kindred/internal/bulk"
	"github.com/kindred-db/kindred/internal/bulk/backup"
	"github.com/kindred-db/kindred/internal/client/dial"
	"github.com/kindred-db/kindred/internal/opsapi"
	"github.com/kindred-db/kindred/placement"
)

// journal collects a log.
type journal struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (j *journal) Write(p []byte) (int, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.text.Write(p)
}

func (j *journal) has(text string) bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	return strings.Contains(j.text.String(), text)
}

type line struct {
	Msg, Event, Call, Outcome, Token, Peer, Project, Path, Request, Plan, Feed string
	Entities, Repeats, Dropped, Results                                        int
	Waited                                                                     map[string]float64 `json:"waited_ms"`
}

// read stops the nodes, and returns the lines with a message, which must hold none of some texts.
func (j *journal) read(s *secured, message string, never ...string) (lines []line) {
	for _, node := range s.servers {
		must(0, node.Close())
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	for text := range strings.Lines(j.text.String()) {
		var l line
		if strings.Contains(text, fmt.Sprintf(`"msg":%q`, message)) {
			must(0, json.Unmarshal([]byte(text), &l))
			lines = append(lines, l)
		}
		if slices.ContainsFunc(never, func(secret string) bool { return strings.Contains(text, secret) }) {
			s.t.Errorf("the log has %s", text)
		}
	}
	return lines
}

func TestTheAuditLogSaysWhoDidWhat(t *testing.T) {
	s, ctx, log := newSecured(t), t.Context(), new(journal)
	s.config.Observers.Audit = slog.New(slog.NewJSONHandler(log, nil))
	s.serve()
	root, shop, nightly := s.mint("root", "admin"), s.mint("shop", "writer", "shop"), s.mint("nightly", "backup")
	client := must(s.as(shop, 0).Client(ctx, "shop"))
	defer client.Close()
	var orders []*datastore.Key
	for id := range int64(417) {
		orders = append(orders, datastore.IDKey("Order", id+1, nil))
	}
	must(client.PutMulti(ctx, orders, slices.Repeat([]note{{"private"}}, len(orders))))
	must(backup.Write(ctx, bulk.NewRemote(s.as(nightly, 0)), time.Time{}, new(bytes.Buffer), new(backup.Progress)))
	for batch := range slices.Chunk(orders, 200) {
		must(0, client.DeleteMulti(ctx, batch))
	}
	feed := must(s.as(shop, 0).Stream(ctx, http.MethodGet, opsapi.ChangesPath("shop")+"?initial=true", "", nil))
	defer feed.Close()
	if !log.has(`"feed":"opened"`) {
		t.Error("a feed is being read, and the log does not say so")
	}
	// Each of these is meant to fail, and its line says how.
	for range 3 {
		_ = failure(dial.Call[struct{}](ctx, s.as("kindred_MADEUP", 0), http.MethodGet, opsapi.StatusPath, struct{}{}))
	}
	_ = failure(dial.Call[struct{}](ctx, s.as(shop, 0), http.MethodGet, opsapi.TokensPath, struct{}{}))
	_ = failure(dial.Call[struct{}](ctx, s.as(root, 0), http.MethodDelete, opsapi.TokensPath+"/"+shop, struct{}{}))
	conn := must(s.as(root, 0).Conn())
	defer conn.Close()
	_ = failure(adminpb.NewDatastoreAdminClient(conn).DeleteIndex(ctx, &adminpb.DeleteIndexRequest{ProjectId: "shop", IndexId: "77"}))

	lines := log.read(s, "audit", root, shop, nightly, s.keyholder(), "MADEUP", "private")
	for _, want := range []line{
		{Event: "admin", Call: "CreateToken", Outcome: "OK", Token: "(cluster key)", Path: opsapi.TokensPath, Request: `{"Name":"shop","Role":"writer","Projects":["shop"]}`},
		{Event: "admin", Call: "SnapshotCluster", Outcome: "OK", Token: "nightly"},
		{Event: "bulk", Call: "ScanCluster", Outcome: "OK", Token: "nightly"},
		{Event: "bulk", Call: "Changes", Outcome: "OK", Token: "shop", Project: "shop", Feed: "opened"},
		{Event: "bulk", Call: "Changes", Outcome: "Unavailable", Token: "shop", Project: "shop", Feed: "ended"},
		{Event: "delete", Call: "Datastore.Commit", Outcome: "OK", Token: "shop", Project: "shop", Entities: 200},
		{Event: "delete", Call: "Datastore.Commit", Outcome: "OK", Token: "shop", Project: "shop", Entities: 217, Repeats: 2},
		{Event: "refused", Call: "Status", Outcome: "Unauthenticated", Repeats: 2},
		{Event: "refused", Call: "ListTokens", Outcome: "PermissionDenied", Token: "shop"},
		{Event: "admin", Call: "RevokeToken", Outcome: "NotFound", Token: "root", Path: opsapi.TokensPath + "/kindred_..."},
		{Event: "admin", Call: "DatastoreAdmin.DeleteIndex", Outcome: "NotFound", Token: "root", Project: "shop", Request: `"77"`},
	} {
		summary := func(l line) string {
			return fmt.Sprint(l.Event, l.Call, l.Outcome, l.Token, l.Project, l.Entities, l.Repeats, l.Feed)
		}
		if !slices.ContainsFunc(lines, func(l line) bool {
			return summary(l) == summary(want) && strings.HasPrefix(l.Peer, "127.0.0.1:") && strings.Contains(l.Path, want.Path) && strings.Contains(l.Request, want.Request)
		}) {
			t.Errorf("no line is like %+v among %+v", want, lines)
		}
	}
}

func TestAFloodOfRefusalsIsCountedAndHidesNoAct(t *testing.T) {
	s, log := newSecured(t), new(journal)
	s.config.Observers.Audit = slog.New(slog.NewJSONHandler(log, nil))
	s.serve()
	const refusals = 200
	for i := range refusals {
		_ = failure(dial.Call[struct{}](t.Context(), s.as("", 0), http.MethodGet, opsapi.ProjectDatabasesPath(fmt.Sprint("p", i)), struct{}{}))
	}
	s.mint("late", "admin")
	written, counted, acts := 0, 0, 0
	for _, l := range log.read(s, "audit") {
		switch {
		case l.Event == "admin":
			acts++
		case l.Dropped == 0:
			written++
		}
		counted += l.Dropped
	}
	if acts != 1 || counted == 0 || written+counted != refusals {
		t.Errorf("%d acts and %d refusals were written, and %d counted", acts, written, counted)
	}
}

func TestASlowCallIsLoggedWithItsWaitsAndWithoutValues(t *testing.T) {
	s, ctx, log := newSecured(t), t.Context(), new(journal)
	s.config.Node.Log, s.config.Observers.SlowCall = slog.New(slog.NewJSONHandler(log, nil)), time.Nanosecond
	s.config.Node.Settings.CommitRate, s.config.Node.Settings.CommitBurst = 2, 1
	client := must(s.dev(3).as(s.mint("shop", "writer"), 0).Client(ctx, "shop"))
	defer client.Close()
	key := datastore.NameKey("Note", "private-name", nil)
	for puts := 0; puts < 2 || puts < 100 && !log.has(`"ceiling"`); puts++ {
		must(client.Put(ctx, key, &note{"private-text"}))
	}
	must(client.GetAll(ctx, datastore.NewQuery("Note").Ancestor(key).FilterField("Text", "=", "private-text"), new([]note)))
	_ = failure(client.Mutate(ctx, datastore.NewInsert(key, &note{}))) // Its error names the key.

	lines := log.read(s, "slow call", "private")
	for what, fits := range map[string]func(line) bool{
		"a turn": func(l line) bool { return l.Call == "Datastore.Commit" && l.Token == "shop" && l.Waited["ceiling"] > 0 },
		"a query": func(l line) bool {
			return strings.HasPrefix(l.Plan, "Note(") && l.Results == 1 && l.Waited["read_barrier"] > 0
		},
		"a failure": func(l line) bool { return l.Outcome == "AlreadyExists" },
	} {
		if !slices.ContainsFunc(lines, fits) {
			t.Errorf("no line is of %s among %+v", what, lines)
		}
	}
}

func TestACallThatWaitsForATransactionIsLoggedAsWaitingForALock(t *testing.T) {
	s, ctx, log := newSecured(t), t.Context(), new(journal)
	s.config.Node.Log, s.config.Observers.SlowCall = slog.New(slog.NewJSONHandler(log, nil)), time.Nanosecond
	s.config.Node.Settings = s.config.Node.Settings.InMode(placement.Firestore, new(placement.Pessimistic))
	root := s.serve().as(s.mint("root", "admin"), 0)
	client := must(root.Client(ctx, "shop"))
	defer client.Close()
	key := must(client.Put(ctx, datastore.NameKey("Note", "private-name", nil), &note{}))
	holder := must(client.NewTransaction(ctx))
	must(0, holder.Get(key, new(note)))

	var waiters errgroup.Group
	for before, call := range []func() error{
		func() error { return failure(client.Put(ctx, key, &note{})) },
		func() error {
			return failure(client.RunInTransaction(ctx, func(tx *datastore.Transaction) error { return tx.Get(key, new(note)) }))
		},
	} {
		waiters.Go(call)
		eventually(t, "the call waits", func() error {
			if waits := must(dial.Call[opsapi.LockWaits](ctx, root, http.MethodGet, opsapi.WaitsPath, struct{}{})); waits.Waiting <= before {
				return fmt.Errorf("the waits are %+v", waits)
			}
			return nil
		})
	}
	must(0, holder.Rollback())
	must(0, waiters.Wait())

	var waited []string
	for _, l := range log.read(s, "slow call", "private") {
		if l.Waited["lock"] > 0 {
			waited = append(waited, l.Call)
		}
	}
	slices.Sort(waited)
	if !slices.Equal(waited, []string{"Datastore.Commit", "Datastore.Lookup"}) {
		t.Errorf("the calls that waited for a lock are %v", waited)
	}
}
