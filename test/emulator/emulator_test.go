package emulator_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"cloud.google.com/go/datastore"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/kindred-db/kindred/internal/devcluster"
	"github.com/kindred-db/kindred/internal/server"
)

func wantCode(t *testing.T, err error, code codes.Code) {
	t.Helper()
	if status.Code(err) != code {
		t.Fatalf("got %v, want %v", err, code)
	}
}

func TestEmulatorBehavesAsLaunchersExpect(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	p := u.emulator("--no-store-on-disk", "--no-legacy", "--project=shop", "--consistency=1.0")
	if !strings.Contains(p.banner, "API endpoint: http://"+p.addr+"\n") || !strings.Contains(p.banner, "Dev App Server is now running.\n") {
		t.Errorf("it printed %q", p.banner)
	}
	p.want("GET /", "", 200, "Ok\n")
	p.want("GET /readyz", "", 200, "Ok\n")
	want := strings.ReplaceAll(`export DATASTORE_DATASET=shop
export DATASTORE_EMULATOR_HOST=ADDR
export DATASTORE_EMULATOR_HOST_PATH=ADDR/datastore
export DATASTORE_HOST=http://ADDR
export DATASTORE_PROJECT_ID=shop
`, "ADDR", p.addr)
	if got, _ := u.run("env-init"); got != want {
		t.Errorf("env-init printed %q, want %q", got, want)
	}

	shop, other := p.client("shop"), p.client("other")
	must(t, put(t, shop, "a"))
	p.want("GET /kindred/v1/settings", "", 200, `"CommitRate":0`)
	must(t, put(t, other, "b"))
	p.want("POST /reset?projcet=shop", "", 400, "takes nothing else")
	p.want("POST /reset", `{"project": "shop"}`, 400, "takes nothing else")
	wantNotes(t, shop, "a")
	p.want("POST /reset?project=shop", "", 200, "Resetting...\n")
	wantNotes(t, shop, "")
	wantNotes(t, other, "b")
	p.want("POST /reset", "", 200, "Resetting...\n")
	wantNotes(t, other, "")

	p.want("POST /shutdown", "", 200, "Shutting down...\n")
	must(t, p.cmd.Wait())
}

func TestEmulatorKeepsDataAndIndexesThroughAKill(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	query := func(p *process, order string) error {
		_, err := p.client("p").GetAll(t.Context(), datastore.NewQuery("Note").FilterField("A", "=", 0).Order(order).KeysOnly(), nil)
		return err
	}
	p := u.emulator("--data-dir=d")
	must(t, put(t, p.client("p"), "x"))
	p.want("POST /reset", "", 200, "Resetting")
	must(t, put(t, p.client("p"), "a", "b"))
	must(t, query(p, "-B"))
	p.kill()
	if text, err := os.ReadFile(filepath.Join(u.home, "d", "WEB-INF", "index.yaml")); err != nil || !strings.Contains(string(text), "direction: desc") {
		t.Fatalf("index.yaml holds %q, %v", text, err)
	}

	p = u.emulator("--data-dir=d", "--require-indexes")
	wantNotes(t, p.client("p"), "ab")
	must(t, query(p, "-B"))
	wantCode(t, query(p, "B"), codes.FailedPrecondition)
}

func TestControlsOverHTTP(t *testing.T) {
	t.Parallel()
	p := newUser(t).emulator("--no-store-on-disk")
	client, other := p.client("p"), p.client("other")

	p.control("hold", `{"project": "p", "groups": ["KEY(Note, 'a')", "KEY(Note, 'b', Reply, 1)"]}`)
	must(t, put(t, client, "a", "b", "c"))
	wantNotes(t, client, "c")
	p.control("release", `{"project": "p", "groups": ["KEY(Note, 'b')"]}`)
	wantNotes(t, client, "bc")
	p.control("release", "")
	wantNotes(t, client, "abc")

	p.control("hold-indexes", `{"project": "p"}`)
	must(t, put(t, client, "d"))
	wantNotes(t, client, "abc")
	p.want("POST /v1/projects/p:runAggregationQuery", `{"gqlQuery": {"queryString": "SELECT COUNT(*) FROM Note"}}`, 200, `"3"`)
	p.control("release-indexes", "")
	wantNotes(t, client, "abcd")
	p.control("reset", "")

	p.control("fail-commits", `{"project": "p", "code": "RESOURCE_EXHAUSTED", "count": 2}`)
	must(t, put(t, other, "z"))
	wantCode(t, put(t, client, "x"), codes.ResourceExhausted)
	wantCode(t, put(t, client, "y"), codes.ResourceExhausted)
	p.control("lose-replies", `{"code": "DEADLINE_EXCEEDED"}`)
	wantCode(t, put(t, client, "a"), codes.DeadlineExceeded)
	p.control("apply-in-part", `{"groups": 2}`)
	must(t, put(t, client, "b", "c"))
	wantCode(t, put(t, client, "d", "e", "f"), codes.Unknown)
	wantNotes(t, client, "abcde")

	p.control("ceiling", "")
	p.want("GET /kindred/v1/settings", "", 200, `"CommitRate":1,`)
	p.control("ceiling", `{"rate": 0}`)
	p.want("GET /kindred/v1/settings", "", 200, `"CommitRate":0,`)

	p.control("stop", `{"node": 1}`)
	p.want("GET /kindred/v1/test/nodes", "", 200, `"running":false`)
	p.control("partition", `{"nodes": [2]}`)
	p.want("GET /readyz", "", 503, "majority")
	p.control("heal", "")
	p.control("restart", `{"node": 1}`)
	p.control("catch-up", "")
	must(t, put(t, client, "f"))
	wantNotes(t, client, "abcdef")

	for _, bad := range [][3]string{
		{"stop", `{"node": 0}`, "ask another node"},
		{"stop", `{"node": 3}`, "no node 3"},
		{"stop", ``, "name the node"},
		{"hold", `{"groups": ["KEY(Note, 1)"]}`, "project id is required"},
		{"hold", `{"project": "p", "groups": ["Note"]}`, "group"},
		{"fail-commits", `{"code": "OK"}`, "not the code"},
		{"fail-commits", `{"code": "NOPE"}`, "not the name"},
		{"fail-commits", `{"count": 0}`, "1 or more"},
		{"ceiling", `{"rate": -1}`, "commits a second"},
		{"reset", `{"projcet": "p"}`, "unknown field"},
	} {
		p.want("POST /kindred/v1/test/"+bad[0], bad[1], 400, bad[2])
	}
}

func TestLowConsistencyReallyLags(t *testing.T) {
	t.Parallel()
	p := newUser(t).emulator("--no-store-on-disk", "--consistency=0.75")
	client := p.client("p")
	for i := range 100 {
		must(t, put(t, client, fmt.Sprint(i)))
		keys, err := client.GetAll(t.Context(), datastore.NewQuery("Note").KeysOnly(), nil)
		must(t, err)
		if len(keys) <= i {
			return
		}
	}
	t.Fatal("no query missed a write")
}

func TestSeedExportAndImport(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	seed := `{"key": {"path": [{"kind": "Note", "name": "a"}]}}` + "\n" + `{"key": {"path": [{"kind": "Note", "name": "b"}]}}` + "\n"
	must(t, os.WriteFile(filepath.Join(u.home, "seed.jsonl"), []byte(seed), 0o600))
	p := u.emulator("--no-store-on-disk", "--seed=seed.jsonl", "--project=p")
	wantNotes(t, p.client("p"), "ab")

	dir := filepath.Join(t.TempDir(), "out")
	p.want("POST /v1/projects/p:export", fmt.Sprintf(`{"output_url_prefix": %q}`, dir), 200, `"done":`)
	found, err := filepath.Glob(filepath.Join(dir, "*", "*.overall_export_metadata"))
	if err != nil || len(found) != 1 {
		t.Fatalf("the export has %v, %v", found, err)
	}
	p.want("POST /v1/projects/q:import", fmt.Sprintf(`{"input_url": %q}`, found[0]), 200, `"done":`)
	wantNotes(t, p.client("q"), "ab")
}

func TestGcloudStandIn(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	if out, status := u.run("gcloud", "config", "set", "project", "shop"); status != 0 {
		t.Fatal(out)
	}
	for line, mode := range map[string]string{
		"--quiet beta emulators datastore start --host-port 127.0.0.1:0 --no-store-on-disk --verbosity=debug": "classic",
		"emulators datastore start --use-firestore-in-datastore-mode --host-port=127.0.0.1:0":                 "firestore",
		"beta emulators firestore start --host-port 127.0.0.1:0 --database-mode datastore-mode":               "firestore",
	} {
		p := u.start(strings.Fields("gcloud " + line)...)
		p.want("GET /kindred/v1/settings", "", 200, mode)
		if out, _ := u.run("gcloud", "beta", "emulators", "datastore", "env-init"); !strings.Contains(out, p.addr) || !strings.Contains(out, "PROJECT_ID=shop") {
			t.Errorf("after gcloud %s, env-init prints %q", line, out)
		}
	}
}

func TestStoredDataKeepsItsConcurrencyUnlessAFlagNamesOne(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	for _, start := range []struct{ flags, want string }{
		{"--use-firestore-in-datastore-mode", "pessimistic"},
		{"--mode=firestore --concurrency=optimistic", "optimistic"},
		{"--mode=firestore", "optimistic"},
	} {
		p := u.emulator(strings.Fields("--data-dir=d " + start.flags)...)
		p.want("GET /kindred/v1/settings", "", 200, `"Concurrency":"`+start.want)
		p.kill()
	}
}

func TestMistakesAreExplained(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	for line, want := range map[string]string{
		"emulator --consistency 2":                                   "from 0 to 1",
		"emulator --consistency 1 --use-firestore-in-datastore-mode": "consistency",
		"emulator --host-port ::1:80":                                "brackets",
		"env-init --project $(id)":                                   "--project",
		"env-init --host-port a;b:1":                                 "--host-port",
		"dev --listen 0.0.0.0:8081":                                  "--insecure",
		"dev --listen 127.0.0.1:65535":                               "two more ports",
		"emulator --concurrency pessimistic":                         "needs --mode firestore",
		"gcloud emulators firestore start":                           "datastore-mode",
		"gcloud emulators pubsub start":                              "stand-in",
		"gcloud firestore databases update":                          "optimistic or pessimistic",
		"gcloud firestore databases describe --format=csv":           "--format",
		"gcloud emulators datastore start --bogus":                   "--bogus",
	} {
		if out, status := u.run(strings.Fields(line)...); status != 2 || !strings.Contains(out, want) {
			t.Errorf("kindred %s: status %d, %q; want 2 and %q", line, status, out, want)
		}
	}
}

func TestDevKeepsDataAndTakesItsFlagsAtEveryStart(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	p := u.start("dev", "--listen=127.0.0.1:0")
	p.want("GET /kindred/v1/settings", "", 200, `"Mode":"classic","CommitRate":1,`)
	p.want("POST /shutdown", "", 403, "only kindred emulator")
	must(t, put(t, p.client("p"), "a"))
	if out, status := u.run("dev", "--listen=127.0.0.1:0"); status != 1 || !strings.Contains(out, "in use") {
		t.Errorf("a second dev on the directory: status %d, %q", status, out)
	}
	p.kill()

	p = u.start("dev", "--listen=127.0.0.1:0", "--mode=firestore", "--group-commit-rate=5")
	p.want("GET /kindred/v1/settings", "", 200, `"Mode":"firestore","CommitRate":5,`)
	wantNotes(t, p.client("p"), "a")
	p.want("POST /reset", "", 200, "Resetting")
	wantNotes(t, p.client("p"), "")
}

func TestAServingNodeRefusesEveryControl(t *testing.T) {
	t.Parallel()
	c, err := devcluster.Start(t.Context(), devcluster.Config{Nodes: 1, Adjust: func(_ int, c *server.Config) { c.Controls = nil }})
	must(t, err)
	defer c.Close()
	p := &process{TB: t, addr: c.Addr(0)}
	must(t, put(t, p.client("p"), "a"))
	for _, path := range []string{"/reset", "/shutdown", "/_ah/admin/quit", "/kindred/v1/test/reset", "/kindred/v1/test/hold"} {
		p.want("POST "+path, "", 403, "kindred serve has no")
	}
	wantNotes(t, p.client("p"), "a")
}
