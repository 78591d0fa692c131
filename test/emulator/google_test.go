package emulator_test

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"cloud.google.com/go/datastore"
	firestore "google.golang.org/api/firestore/v1"
	"google.golang.org/api/googleapi"
	"google.golang.org/api/option"
)

func (p *process) shutDown() {
	p.Helper()
	p.want("POST /shutdown", "", 200, "Shutting down")
	must(p, p.cmd.Wait())
}

const otherDatabase = `{"databaseId": "other", "mode": "NON_TRANSACTIONAL", "mutations": [{"upsert": {"key": {"path": [{"kind": "Note", "name": "elsewhere"}]}}}]}`

func (p *process) wantInOtherDatabase(project string) {
	p.Helper()
	p.want("POST /v1/projects/"+project+":runQuery", `{"databaseId": "other", "query": {}}`, 200, "elsewhere")
}

func TestDataGoesFromRunToRunThroughOneDirectory(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	start := func() *process {
		return u.start(strings.Fields("gcloud emulators firestore start --database-mode=datastore-mode --host-port=127.0.0.1:0 " +
			"--project=p --import-data kept --export-on-exit ./kept/")...)
	}
	start().shutDown()

	p := start()
	must(t, errors.Join(put(t, p.client("p"), "a", "b"), put(t, p.client("q"), "c")))
	p.want("POST /v1/projects/p:commit", otherDatabase, 200, "mutationResults")
	p.control("stop", `{"node": 1}`)
	p.control("stop", `{"node": 2}`)
	p.shutDown()

	p = start()
	wantNotes(t, p.client("p"), "ab")
	must(t, p.client("p").Delete(t.Context(), datastore.NameKey("Note", "a", nil)))
	if runtime.GOOS == "windows" {
		p.shutDown()
	} else {
		must(t, errors.Join(p.cmd.Process.Signal(os.Interrupt), p.cmd.Wait()))
	}

	// This is what a kill in the middle of an export leaves.
	must(t, os.CopyFS(filepath.Join(u.home, "kept", "datastore_export.next"), os.DirFS(filepath.Join(u.home, "kept", "datastore_export"))))
	p = start()
	wantNotes(t, p.client("p"), "b")
	wantNotes(t, p.client("q"), "c")
	p.wantInOtherDatabase("p")
	p.shutDown()
	if left, err := os.ReadDir(filepath.Join(u.home, "kept")); err != nil || len(left) != 1 {
		t.Errorf("the directory holds %v, %v", left, err)
	}
}

func TestExportAndImportAsInTheFirestoreEmulator(t *testing.T) {
	t.Parallel()
	p := newUser(t).emulator("--no-store-on-disk")
	must(t, put(t, p.client("p"), "a", "b"))
	p.want("POST /v1/projects/p:commit", otherDatabase, 200, "mutationResults")
	call := func(project, verb, database, path string, status int, part string) {
		t.Helper()
		p.want("POST /emulator/v1/projects/"+project+verb, fmt.Sprintf(`{"database": "projects/%s", "export_directory": %q}`, database, path), status, part)
	}
	call("p", ":export", "p/databases/", "out", 200, "{}")
	call("p", ":export", "p/databases/other", "other", 200, "{}")
	call("q", ":import", "q/databases/(default)", "out/datastore_export/datastore_export.overall_export_metadata", 200, "{}")
	call("q", ":import", "q/databases/other", "other", 200, "{}")
	wantNotes(t, p.client("q"), "ab")
	p.wantInOtherDatabase("q")

	call("p", ":export", "p/databases/", "out", 409, "not empty")
	call("p", ":export", "q/databases/", "new", 400, "projects/p/databases/")
	call("p", ":export", "p/databases/", "", 400, "export_directory")
	call("p", ":import", "p/databases/", "absent", 404, "absent")
	call("p", "", "p/databases/", "out", 404, ":export or :import")
}

// These are the steps of Java's LocalDatastoreHelper.
func TestJavasHelperFindsAndRunsTheStandIn(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	if out, status := u.run("gcloud", "version"); status != 0 || !slices.Contains(strings.Split(out, "\n"), "cloud-datastore-emulator 2.3.1") {
		t.Errorf("gcloud version: status %d, %q", status, out)
	}
	p := u.start(strings.Fields("gcloud beta emulators datastore start --host-port=localhost:0 --project=test-project-1 --consistency=0.9 --no-store-on-disk --data-dir=d")...)
	p.want("POST /reset", "", 200, "Resetting")
	p.shutDown()
}

func TestASetUpScriptChoosesTheConcurrency(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	p := u.emulator("--no-store-on-disk", "--project=p")
	admin, err := firestore.NewService(t.Context(), option.WithEndpoint("http://"+p.addr), option.WithHTTPClient(http.DefaultClient))
	must(t, err)
	const name = "projects/p/databases/(default)"
	wantMode := func(google, mode, concurrency string) {
		t.Helper()
		if got, err := admin.Projects.Databases.Get(name).Do(); err != nil || got.ConcurrencyMode != google || got.Name != name {
			t.Errorf("the database is %+v, %v; want %s", got, err, google)
		}
		if out, _ := u.run("gcloud", "firestore", "databases", "describe", "--format", "value(concurrencyMode)"); out != google+"\n" {
			t.Errorf("gcloud describes it as %q, want %s", out, google)
		}
		p.want("GET /kindred/v1/settings", "", 200, `"Mode":"`+mode)
		p.want("GET /kindred/v1/settings", "", 200, `"Concurrency":"`+concurrency)
	}
	update := func(mask, mode string) (*firestore.GoogleLongrunningOperation, error) {
		return admin.Projects.Databases.Patch(name, &firestore.GoogleFirestoreAdminV1Database{ConcurrencyMode: mode}).UpdateMask(mask).Do()
	}
	wantMode("OPTIMISTIC_WITH_ENTITY_GROUPS", "classic", "optimistic")
	if op, err := update("concurrencyMode", "PESSIMISTIC"); err != nil || !op.Done {
		t.Fatalf("an update gives %+v, %v", op, err)
	}
	wantMode("PESSIMISTIC", "firestore", "pessimistic")
	if out, status := u.run(strings.Fields("gcloud beta firestore databases update --concurrency-mode optimistic --database=(default) --quiet")...); status != 0 {
		t.Fatal(out)
	}
	for mask, mode := range map[string]string{"concurrencyMode": "CAREFUL", "type": "PESSIMISTIC"} {
		_, err := update(mask, mode)
		if refusal, _ := errors.AsType[*googleapi.Error](err); refusal == nil || refusal.Code != http.StatusBadRequest {
			t.Errorf("an update of %s to %s gives %v", mask, mode, err)
		}
	}
	wantMode("OPTIMISTIC", "firestore", "optimistic")
	p.want("PATCH /v1/"+name+"?updateMask=concurrency_mode", `{"concurrency_mode": 3}`, 200, `"done":true`)
	wantMode("OPTIMISTIC_WITH_ENTITY_GROUPS", "classic", "optimistic")
}

func TestASetUpScriptSetsTTLPolicies(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	p := u.emulator("--no-store-on-disk", "--project=p")
	admin, err := firestore.NewService(t.Context(), option.WithEndpoint("http://"+p.addr), option.WithHTTPClient(http.DefaultClient))
	must(t, err)
	const kinds = "projects/p/databases/(default)/collectionGroups/"
	fields := admin.Projects.Databases.CollectionGroups.Fields
	gcloud := func(line string, succeeds bool, want string) {
		t.Helper()
		if out, status := u.run(strings.Fields("gcloud firestore fields ttls " + line)...); (status == 0) != succeeds || !strings.Contains(out, want) {
			t.Errorf("%s exits with %d and prints %q, want %q", line, status, out, want)
		}
	}

	enabled := &firestore.GoogleFirestoreAdminV1Field{TtlConfig: &firestore.GoogleFirestoreAdminV1TtlConfig{}}
	if op, err := fields.Patch(kinds+"Session/fields/ends", enabled).UpdateMask("ttlConfig").Do(); err != nil || !op.Done {
		t.Fatalf("an update gives %+v, %v", op, err)
	}
	gcloud("update made --collection-group Event --enable-ttl --expiration-offset=24h --quiet", true, "expirationOffset: 86400s")
	gcloud("list", true, "name: "+kinds+"Session/fields/ends")
	gcloud("list --collection-group=Other --format=json", true, "[]")

	// None of these changes anything.
	gcloud("update other --collection-group=Session --disable-ttl", true, "fields/other")
	gcloud("update other --collection-group=Session --enable-ttl", false, "only one")
	gcloud("update ends --collection-group=Session", false, "--enable-ttl")
	gcloud("update ends --disable-ttl", false, "--collection-group")
	gcloud("update ends --collection-group=Session --enable-ttl --expiration-offset=soon", false, "soon")
	gcloud("update ends --collection-group=Session --disable-ttl --format=xml", false, "xml")
	p.want("PATCH /v1/"+kinds+"Session/fields/ends?updateMask=indexConfig", `{}`, 400, "only ttlConfig")
	p.want("GET /kindred/v1/ttl", "", 200, `"Kind":"Session","Property":"ends","OffsetSeconds":0`)

	gcloud("update made --collection-group=Event --disable-ttl", true, "fields/made")
	if got, err := fields.Get(kinds + "Event/fields/made").Do(); err != nil || got.TtlConfig != nil {
		t.Errorf("the field is %+v, %v; want no policy", got, err)
	}
	listed, err := fields.List(kinds + "-").Filter("ttlConfig:*").Do()
	if err != nil || len(listed.Fields) != 1 || listed.Fields[0].Name != kinds+"Session/fields/ends" || listed.Fields[0].TtlConfig.State != "ACTIVE" {
		t.Errorf("the fields are %+v, %v", listed, err)
	}
}
