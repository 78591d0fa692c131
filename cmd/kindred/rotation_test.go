//go:build unix

package main

import (
	"bytes"
	"crypto/tls"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"cloud.google.com/go/datastore"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/kindred-db/kindred/internal/client/dial"
	"github.com/kindred-db/kindred/internal/server/certs"
	"github.com/kindred-db/kindred/internal/testkit/manual"
	"github.com/kindred-db/kindred/internal/testkit/steady"
)

// spread copies from the operator's desk in place, so that readers can meet a file that is half written.
const spread = `spread() { for n in n1 n2 n3; do cp certs/$n/* ../certs/$n/; done; cp certs/ca.crt shop.token ../app/; sleep 1; }`

func TestRotatingAsDocumentedFailsNoCall(t *testing.T) {
	c, ctx := startSecured(t), t.Context()
	root := c.createToken(t, "root", "--role", "admin", "--cluster-key", c.path("certs", certs.ClusterKeyFile))
	noError(t, os.CopyFS(c.path("desk", "certs"), os.DirFS(c.path("certs"))))
	shell := func(script string) string {
		t.Helper()
		cmd := exec.CommandContext(ctx, "sh", "-euc", spread+"\n"+script)
		cmd.Dir, cmd.Env = c.path("desk"), []string{
			"PATH=" + filepath.Dir(c.binary) + ":" + os.Getenv("PATH"), "KINDRED_ADDR=" + c.Node(0).Addr, "KINDRED_CA=certs/ca.crt", "KINDRED_TOKEN_FILE=" + root,
		}
		out, err := cmd.CombinedOutput()
		if err != nil {
			t.Fatalf("%s gave %v: %s", script, err, out)
		}
		return string(out)
	}
	if out := shell("mkdir ../app; kindred token create shop --role writer --project shop --expires 29d > shop.token; cp certs/ca.crt shop.token ../app/; kindred status"); !strings.Contains(out, `the token "shop" expires on`) {
		t.Errorf("status did not warn of the token:\n%s", out)
	}
	oldTrust, err := certs.Trust(c.ca)
	noError(t, err)
	proxy := c.startProxy(t, c.path("app", certs.CAFile), c.path("app", "shop.token"))
	client, err := dial.Client(ctx, proxy, "shop")
	noError(t, err)
	defer client.Close()

	load := steady.Start(ctx, client)
	for heading, changes := range map[string]string{"Rotating a token": "app/shop.token", "Renewing certificates": "certs/n2/node.crt", "Changing the authority": "app/ca.crt"} {
		noError(t, load.Advance())
		before, _ := os.ReadFile(c.path(changes))
		shell(manual.Code(t, "../../docs/security.md", heading)[0])
		if after, err := os.ReadFile(c.path(changes)); err != nil || bytes.Equal(before, after) {
			t.Errorf("%s left %s as it was: %v", heading, changes, err)
		}
	}
	noError(t, load.Advance())
	commits, err := load.Finish(ctx)
	noError(t, err)
	metrics := metricsOf(t, dial.Target{Addr: proxy})
	for line := range strings.Lines(metrics) {
		if strings.HasPrefix(line, "kindred_proxy_requests_total") && !strings.Contains(line, `code="OK"`) {
			t.Errorf("the client has hidden a failure: %s", line)
		}
	}
	if want := fmt.Sprintf(`kindred_proxy_requests_total{code="OK",method="Datastore.Commit"} %d`, commits); !strings.Contains(metrics, want) {
		t.Errorf("the proxy's metrics lack %s", want)
	}

	if conn, err := tls.Dial("tcp", c.Node(1).Addr, oldTrust); err == nil {
		conn.Close()
		t.Error("a node still has a certificate of the old authority")
	}
	c.Node(0).Kill() // Its peers must now accept it on new connections.
	noError(t, c.Node(0).Start())
	shell("kindred status --wait 1m")

	get := func() error { return client.Get(ctx, datastore.IDKey("Tally", 1, nil), new(datastore.PropertyList)) }
	shell("kindred token rotate shop --overlap 0 > shop.token")
	if err := get(); status.Code(err) != codes.Unauthenticated || !strings.Contains(err.Error(), "has been rotated, and this secret of it ended") {
		t.Errorf("with the secret of the first rotation, a call gave %v", err)
	}
	shell("cp shop.token ../app/")
	for deadline := time.Now().Add(time.Minute); get() != nil; time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal(get())
		}
	}
}
