package googleadmin_test

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"cloud.google.com/go/datastore"
	"cloud.google.com/go/datastore/admin/apiv1/adminpb"
	pb "cloud.google.com/go/datastore/apiv1/datastorepb"
	"cloud.google.com/go/longrunning/autogen/longrunningpb"
	"google.golang.org/api/iterator"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/kindred-db/kindred/internal/bulk"
	"github.com/kindred-db/kindred/internal/devcluster"
	"github.com/kindred-db/kindred/internal/opsapi"
	"github.com/kindred-db/kindred/internal/server"
	"github.com/kindred-db/kindred/internal/server/googleadmin"
	ct "github.com/kindred-db/kindred/internal/testkit/clustertest"
	qt "github.com/kindred-db/kindred/internal/testkit/querymodel"
)

func start(t *testing.T, nodes int, files googleadmin.Files) *ct.Cluster {
	return ct.Start(t, devcluster.Config{Nodes: nodes, Server: server.Config{Files: files}})
}

// await returns an operation once a node says that it is done.
func await(t *testing.T, c *ct.Cluster, node int, name string) *longrunningpb.Operation {
	t.Helper()
	op, err := c.Admin(node).LROClient.WaitOperation(t.Context(), &longrunningpb.WaitOperationRequest{Name: name})
	if err != nil || !op.GetDone() {
		t.Fatalf("waiting gave %v, %v", op, err)
	}
	return op
}

func wantError(t *testing.T, err error, code codes.Code, text string) {
	t.Helper()
	if status.Code(err) != code || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v, want %v with %q", err, code, text)
	}
}

func indexOn(names ...string) *adminpb.CreateIndexRequest {
	x := &adminpb.Index{Kind: "Task", Ancestor: adminpb.Index_NONE}
	for _, name := range names {
		x.Properties = append(x.Properties, &adminpb.Index_IndexedProperty{Name: name, Direction: adminpb.Index_DESCENDING})
	}
	return &adminpb.CreateIndexRequest{ProjectId: ct.Project, Index: x}
}

func TestIndexesAndTheirOperations(t *testing.T) {
	c, ctx := start(t, 3, googleadmin.Files{}), t.Context()
	c.Put(qt.Entity(qt.Key(ct.Project, "Task", 1), qt.Props{"a": 1, "b": 2}))
	first, other := c.Admin(0), c.Admin(1)
	created, err := first.CreateIndex(ctx, indexOn("a", "b"))
	ct.Check(t, err)
	_, err = first.CreateIndex(ctx, indexOn("b", "a"))
	ct.Check(t, err)
	_, err = other.CreateIndex(ctx, indexOn("a", "b"))
	wantError(t, err, codes.AlreadyExists, "ID 1")
	_, err = other.CreateIndex(ctx, indexOn("a"))
	wantError(t, err, codes.InvalidArgument, "single-property")

	ct.Check(t, c.Stop(ctx, 0))
	await(t, c, 2, created.Name())
	elsewhere := other.CreateIndexOperation(created.Name())
	x, err := elsewhere.Poll(ctx)
	ct.Check(t, err)
	if metadata, _ := elsewhere.Metadata(); x.GetState() != adminpb.Index_READY || metadata.GetProgressEntities().GetWorkCompleted() != 1 ||
		metadata.GetCommon().GetState() != adminpb.CommonMetadata_SUCCESSFUL {
		t.Errorf("the operation gave %v, with %v", x, metadata)
	}

	var ids string
	list := other.ListIndexes(ctx, &adminpb.ListIndexesRequest{ProjectId: "another", PageSize: 1})
	for x, err := list.Next(); !errors.Is(err, iterator.Done); x, err = list.Next() {
		ct.Check(t, err)
		ids += x.GetIndexId()
	}
	if ids != "12" {
		t.Errorf("listed %q, want 1 and 2", ids)
	}

	deleted, err := other.DeleteIndex(ctx, &adminpb.DeleteIndexRequest{ProjectId: ct.Project, IndexId: "1"})
	ct.Check(t, err)
	if x, err := deleted.Poll(ctx); err != nil || x.GetIndexId() != "1" {
		t.Fatalf("deleting gave %v, %v", x, err)
	}
	_, err = c.Admin(2).GetIndex(ctx, &adminpb.GetIndexRequest{ProjectId: ct.Project, IndexId: "1"})
	wantError(t, err, codes.NotFound, "no index 1")

	ct.Check(t, other.LROClient.DeleteOperation(ctx, &longrunningpb.DeleteOperationRequest{Name: created.Name()}))
	for name, want := range map[string]int{"projects/p": 2, "projects/another": 0} {
		got := 0
		for _, err := range other.LROClient.ListOperations(ctx, &longrunningpb.ListOperationsRequest{Name: name, PageSize: 1}).All() {
			ct.Check(t, err)
			got++
		}
		if got != want {
			t.Errorf("%s has %d operations, want %d", name, got, want)
		}
	}
}

func TestExportAndImport(t *testing.T) {
	dir := t.TempDir()
	for _, test := range []struct {
		files  googleadmin.Files
		prefix string
	}{
		{googleadmin.Files{Dir: dir}, "gs://bucket/monday"},
		{googleadmin.Files{Dir: dir}, filepath.Join(dir, "tuesday")},
		{googleadmin.Files{AnyPath: true, Wait: true}, t.TempDir()},
	} {
		c, ctx := start(t, 3, test.files), t.Context()
		c.Put(qt.Entity(qt.Key("from", "A", 1), nil), qt.Entity(qt.Key("from", "A", 2), nil), qt.Entity(qt.Key("from", "B", 1), nil), qt.Entity(qt.Key("from", "C", 1), nil))
		exporting, err := c.Admin(0).ExportEntities(ctx, &adminpb.ExportEntitiesRequest{
			ProjectId: "from", OutputUrlPrefix: test.prefix, EntityFilter: &adminpb.EntityFilter{Kinds: []string{"A", "B"}},
		})
		ct.Check(t, err)
		var exported adminpb.ExportEntitiesResponse
		var metadata adminpb.ExportEntitiesMetadata
		op := await(t, c, 1, exporting.Name())
		ct.Check(t, errors.Join(op.GetResponse().UnmarshalTo(&exported), op.GetMetadata().UnmarshalTo(&metadata)))
		if exporting.Done() != test.files.Wait || metadata.GetProgressEntities().GetWorkCompleted() != 3 || !strings.HasPrefix(exported.GetOutputUrl(), test.prefix+"/") {
			t.Errorf("the export, answered as done %v, ended as %v", exporting.Done(), op)
		}

		importing, err := c.Admin(2).ImportEntities(ctx, &adminpb.ImportEntitiesRequest{
			ProjectId: ct.Project, InputUrl: exported.GetOutputUrl(), EntityFilter: &adminpb.EntityFilter{Kinds: []string{"A"}},
		})
		ct.Check(t, err)
		if op := await(t, c, 0, importing.Name()); op.GetError() != nil {
			t.Fatal(op.GetError())
		}
		ct.Eventually(t, func() error {
			if keys, err := c.Client(2).GetAll(ctx, datastore.NewQuery("").KeysOnly(), nil); err != nil || len(keys) != 2 {
				return errors.Join(err, errors.New("the two entities of kind A, and no others, should have been imported"))
			}
			return nil
		})
	}
}

// One goes by the official client, and the other over HTTP.
func TestExportAndImportOfNamedDatabases(t *testing.T) {
	const header = "x-goog-request-params"
	c, ctx := start(t, 3, googleadmin.Files{Dir: t.TempDir(), Wait: true}), t.Context()
	key := qt.Key(ct.Project, "Named", 1)
	c.Put(qt.Entity(qt.Key(ct.Project, "Default", 1), nil))
	put := ct.Upserts(qt.Entity(key, nil))
	put.DatabaseId, key.PartitionId.DatabaseId = "from", "from"
	_, err := c.API(0).Commit(ctx, put)
	ct.Check(t, err)

	request := &adminpb.ExportEntitiesRequest{ProjectId: ct.Project, OutputUrlPrefix: "out"}
	for params, want := range map[string]string{"database_id=(default)": "(default)", "database_id=a&database_id=b": "two databases", "database_id=%": header} {
		_, err := c.Admin(0).ExportEntities(metadata.AppendToOutgoingContext(ctx, header, params), request)
		wantError(t, err, codes.InvalidArgument, want)
	}
	exporting, err := c.Admin(0).ExportEntities(metadata.AppendToOutgoingContext(ctx, header, "database_id=from"), request)
	ct.Check(t, err)
	exported, err := exporting.Wait(ctx)
	ct.Check(t, err)

	body := fmt.Sprintf(`{"inputUrl": %q}`, exported.GetOutputUrl())
	importing, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+c.Addr(1)+"/v1/projects/"+ct.Project+":import", strings.NewReader(body))
	ct.Check(t, err)
	importing.Header = http.Header{"Content-Type": {"application/json"}, "Connection": {"close"}, header: {"project_id=" + ct.Project + "&database_id=to"}}
	answer, err := http.DefaultClient.Do(importing)
	ct.Check(t, err)
	ct.Check(t, answer.Body.Close())

	imported, err := (&bulk.Export{Selection: opsapi.Selection{Project: ct.Project, Database: "to"}}).Run(ctx, c.Node(2).Service, func(*pb.Entity) error { return nil })
	if err != nil || !maps.Equal(imported.Kinds, bulk.Counts{"Named": 1}) {
		t.Errorf("the import was answered with %s, and its database has %v, %v", answer.Status, imported.Kinds, err)
	}
}

func TestFilesStayUnderTheirDirectory(t *testing.T) {
	dir, outside := t.TempDir(), t.TempDir()
	ct.Check(t, os.WriteFile(filepath.Join(outside, "data.jsonl"), []byte(`{"key":{"path":[{"kind":"A","id":1}]}}`), 0o600))
	ct.Check(t, os.Symlink(outside, filepath.Join(dir, "link")))
	confined, closed := start(t, 1, googleadmin.Files{Dir: dir}).Admin(0), start(t, 1, googleadmin.Files{}).Admin(0)
	for url, code := range map[string]codes.Code{
		outside: codes.PermissionDenied, "../" + filepath.Base(outside): codes.PermissionDenied, "gs://../x": codes.PermissionDenied, "link": codes.InvalidArgument,
	} {
		_, err := confined.ImportEntities(t.Context(), &adminpb.ImportEntitiesRequest{ProjectId: ct.Project, InputUrl: url + "/data.jsonl"})
		wantError(t, err, code, "--files-dir")
		_, err = confined.ExportEntities(t.Context(), &adminpb.ExportEntitiesRequest{ProjectId: ct.Project, OutputUrlPrefix: url})
		wantError(t, err, code, "--files-dir")
	}
	_, err := closed.ExportEntities(t.Context(), &adminpb.ExportEntitiesRequest{ProjectId: ct.Project, OutputUrlPrefix: outside})
	wantError(t, err, codes.FailedPrecondition, "--files-dir")
	_, err = confined.ImportEntities(t.Context(), &adminpb.ImportEntitiesRequest{ProjectId: ct.Project, InputUrl: "absent"})
	wantError(t, err, codes.NotFound, "absent")
	if entries, err := os.ReadDir(outside); err != nil || len(entries) != 1 {
		t.Errorf("the other directory holds %v, %v", entries, err)
	}
}

func TestImportThatDoesNotFinish(t *testing.T) {
	dir := t.TempDir()
	// Far more than is imported in the moment that each case gives it.
	line := `{"key":{"path":[{"kind":"A"}]}}` + "\n"
	ct.Check(t, os.WriteFile(filepath.Join(dir, "long.jsonl"), []byte(strings.Repeat(line, 1_000_000)), 0o600))
	ct.Check(t, os.WriteFile(filepath.Join(dir, "bad.jsonl"), []byte(line+"{"), 0o600))
	c, ctx := start(t, 3, googleadmin.Files{Dir: dir}), t.Context()
	for _, test := range []struct {
		file      string
		interfere func(name string) error
		code      codes.Code
		text      string
	}{
		{"bad.jsonl", func(string) error { return nil }, codes.InvalidArgument, "bad.jsonl:2"},
		{"long.jsonl", func(name string) error {
			return c.Admin(1).LROClient.CancelOperation(ctx, &longrunningpb.CancelOperationRequest{Name: name})
		}, codes.Canceled, "cancelled"},
		{"long.jsonl", func(string) error { return c.Restart(ctx, 0) }, codes.Aborted, "start it again"},
	} {
		op, err := c.Admin(0).ImportEntities(ctx, &adminpb.ImportEntitiesRequest{ProjectId: ct.Project, InputUrl: test.file})
		ct.Check(t, err)
		ct.Check(t, test.interfere(op.Name()))
		wantError(t, status.ErrorProto(await(t, c, 2, op.Name()).GetError()), test.code, test.text)
	}
}

func TestAnImportsFilterMustLieWithinTheExports(t *testing.T) {
	c, ctx := start(t, 1, googleadmin.Files{Dir: t.TempDir(), Wait: true}), t.Context()
	c.Put(qt.Entity(qt.Key("from", "A", 1), nil))
	export := func(project string, filter *adminpb.EntityFilter) string {
		op, err := c.Admin(0).ExportEntities(ctx, &adminpb.ExportEntitiesRequest{ProjectId: project, OutputUrlPrefix: t.Name() + project + fmt.Sprint(len(filter.GetKinds())), EntityFilter: filter})
		ct.Check(t, err)
		exported, err := op.Wait(ctx)
		ct.Check(t, err)
		if strings.ContainsAny(exported.GetOutputUrl(), `<>:"|?*`) {
			t.Errorf("Windows cannot have a file named %s", exported.GetOutputUrl())
		}
		return exported.GetOutputUrl()
	}
	own := &adminpb.EntityFilter{Kinds: []string{"A", "Empty"}, NamespaceIds: []string{""}}
	some, all, noneOfSome, noneOfAll := export("from", own), export("from", nil), export("vacant", own), export("vacant", nil)
	for _, test := range []struct {
		url     string
		filter  *adminpb.EntityFilter
		outside string
	}{
		{some, nil, ""},
		{some, own, ""},
		{noneOfSome, own, ""},
		{noneOfAll, own, ""},
		{all, &adminpb.EntityFilter{Kinds: []string{"B"}}, ""},
		{some, &adminpb.EntityFilter{Kinds: []string{"A", "B"}}, `"B"`},
		{noneOfSome, &adminpb.EntityFilter{Kinds: []string{"B"}}, `"B"`},
		{some, &adminpb.EntityFilter{NamespaceIds: []string{"n"}}, `"n"`},
	} {
		op, err := c.Admin(0).ImportEntities(ctx, &adminpb.ImportEntitiesRequest{ProjectId: ct.Project, InputUrl: test.url, EntityFilter: test.filter})
		if test.outside != "" {
			wantError(t, err, codes.FailedPrecondition, test.outside)
			continue
		}
		ct.Check(t, err)
		ct.Check(t, op.Wait(ctx))
	}
}
