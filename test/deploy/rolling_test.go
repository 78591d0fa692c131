//go:build linux

package deploy

import (
	"context"
	"encoding/json"
	"fmt"
	"go/build"
	"io"
	"net"
	"net/http"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"cloud.google.com/go/datastore"

	"github.com/kindred-db/kindred/internal/client/dial"
	"github.com/kindred-db/kindred/internal/opsapi"
	"github.com/kindred-db/kindred/internal/testkit/steady"
)

// nextKindred is the same code under another version, so that a rollout can be seen to have replaced it.
var nextKindred = sync.OnceValues(func() (string, error) {
	const module = "github.com/kindred-db/kindred"
	binary := filepath.Join(scratch, "kindred-next")
	out, err := exec.Command("go", "build", "-o", binary, "-ldflags", "-s -X "+module+"/internal/base/version.release=next", module+"/cmd/kindred").CombinedOutput()
	if err != nil {
		err = fmt.Errorf("%w: %s", err, out)
	}
	return binary, err
})

// shopResources are the operator's own: a program, and a volume for backups.
const shopResources = `{"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "backups"},
	"spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}}
{"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "shop"}, "spec": {"selector": {"matchLabels": {"app": "shop"}},
	"template": {"metadata": {"labels": {"app": "shop"}}, "spec": {"containers": [{"name": "shop", "image": "shop", "securityContext": {
		"allowPrivilegeEscalation": false, "runAsNonRoot": true, "capabilities": {"drop": ["ALL"]}, "seccompProfile": {"type": "RuntimeDefault"}}}]}}}}`

// release is the chart, installed as docs/kubernetes.md says, with the shop's load going through its sidecar.
type release struct {
	*kubelet
	nodes  int
	proxy  string
	client *datastore.Client
	load   *steady.Load
}

// shape is a cluster to install.
type shape struct {
	nodes, copies int
	// slowDNS has pods go on using old addresses for 5 s. The chart's wait for that also hides a probe that passes too soon.
	slowDNS bool
}

// stock is how many entities are stored first, so that a refill outlasts a few probes.
const stock = 30_000

func install(t *testing.T, s shape) *release {
	d := newDesk(t)
	next, err := nextKindred()
	d.must(err)
	api := d.startAPIServer()
	d.serve("controllers", "kube-controller-manager --kubeconfig kube/config --secure-port 0 --leader-elect=false"+
		" --controllers statefulset,deployment,replicaset,job,disruption,pvc-protection")
	// Go's resolver keeps /etc/hosts for 5 s, and C's does not.
	resolver, dnsCacheSeconds := "cgo", 0
	if s.slowDNS || !build.Default.CgoEnabled {
		resolver, dnsCacheSeconds = "go", 6
	}
	r := &release{kubelet: d.startKubelet(api, map[string]string{"kindred:1": d.binary, "kindred:2": next}, resolver), nodes: s.nodes, proxy: d.claimPorts().Addr(1)}
	d.export("IMAGE=kindred:1", "KINDRED_ADDR="+r.forwardPort())

	// All pods share loopback, so the sidecar needs a port of its own.
	values := fmt.Sprintf(" --set replicas=%d,replicationFactor=%d,dnsCacheSeconds=%d,proxy.port=%s", s.nodes, s.copies, dnsCacheSeconds, portOf(r.proxy))
	d.run(strings.Replace(d.code("kubernetes.md", "Installing")[0], " ./deploy", " ./deploy"+values, 1))
	d.write("shop.json", shopResources)
	d.run("kubectl create --filename shop.json")
	r.follow("Tokens, alerts and backups")
	d.export("KINDRED_CA=certs/ca.crt", "KINDRED_TOKEN_FILE=root.token")
	r.follow("Connecting a program")
	if r.status().BackedUp.IsZero() {
		t.Error("the job has recorded no backup")
	}
	r.expectStarts(1)
	r.client = d.client(r.proxy)
	for keys := range slices.Chunk(stockKeys(), 500) {
		_, err := r.client.PutMulti(t.Context(), keys, make([]struct{ Price int }, len(keys)))
		d.must(err)
	}
	r.load = steady.Start(t.Context(), r.client)
	return r
}

func stockKeys() (keys []*datastore.Key) {
	for id := range int64(stock) {
		keys = append(keys, datastore.IDKey("Item", id+1, nil))
	}
	return keys
}

// forwardPort stands in for kubectl port-forward, and returns its address.
func (r *release) forwardPort() string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	r.must(err)
	context.AfterFunc(r.Context(), func() { _ = listener.Close() })
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go func() {
				defer client.Close()
				if ip := r.addressOf("kindred-0"); ip != "" {
					splice(client, ip+":8081")
				}
			}()
		}
	}()
	return listener.Addr().String()
}

func splice(client net.Conn, addr string) {
	node, err := net.Dial("tcp", addr)
	if err != nil {
		return
	}
	go func() {
		_, _ = io.Copy(node, client) // Either end sees a failure for itself.
		_ = node.Close()
	}()
	_, _ = io.Copy(client, node)
}

// follow runs the commands under a heading, during which the shop must see no error.
func (r *release) follow(heading string) {
	r.Helper()
	began := time.Now()
	r.run(r.code("kubernetes.md", heading)[0])
	if r.load != nil {
		r.must(r.load.Advance())
	}
	r.Logf("%s took %v", heading, time.Since(began).Round(time.Second))
}

func (r *release) status() (s opsapi.Status) {
	r.Helper()
	r.must(json.Unmarshal([]byte(r.run("kindred status --json --wait 2m")), &s))
	return s
}

func (r *release) expectStarts(want int) {
	r.Helper()
	for i := range r.nodes {
		if got := r.starts(fmt.Sprint("kindred-", i)); got != want {
			r.Fatalf("pod %d has started %d times, want %d", i, got, want)
		}
	}
}

// finish checks that every commit is there once, on every replica, and that the client has hidden no failure.
func (r *release) finish() {
	commits, err := r.load.Finish(r.Context())
	r.must(err)
	if s := r.status(); len(s.Nodes) != r.nodes {
		r.Errorf("the cluster has %d nodes", len(s.Nodes))
	}
	for keys := range slices.Chunk(stockKeys(), 1000) {
		r.must(r.client.GetMulti(r.Context(), keys, make([]struct{ Price int }, len(keys))))
	}
	r.run("kindred check")
	body, err := dial.Target{Addr: r.proxy}.Stream(r.Context(), http.MethodGet, "/metrics", "", nil)
	r.must(err)
	defer body.Close()
	metrics, err := io.ReadAll(body)
	r.must(err)
	answers := regexp.MustCompile(`(?m)^kindred_proxy_requests_total(.*)`).FindAllStringSubmatch(string(metrics), -1)
	for _, answer := range answers {
		r.Log(answer[1])
		// A transaction whose node stops is aborted, and run again.
		if !strings.Contains(answer[1], `code="OK"`) && !strings.Contains(answer[1], `code="Aborted"`) {
			r.Errorf("the proxy has answered %s", answer[1])
		}
	}
	if len(answers) == 0 {
		r.Error("the proxy has counted no call")
	}
	r.Logf("%d commits, each there once", commits)
}

func (r *release) roll() {
	r.follow("Restarting")
	r.expectStarts(2)

	r.export("IMAGE=kindred:2")
	r.follow("Upgrading")
	r.expectStarts(3)
	old := map[string]bool{}
	for _, n := range r.status().Nodes {
		old[n.ID] = true
		if n.Version != "next" {
			r.Errorf("%s runs %s", n.Addr, n.Version)
		}
	}

	for i := range r.nodes {
		r.export(fmt.Sprint("POD=kindred-", i))
		r.follow("Replacing a volume")
	}
	r.expectStarts(4)
	for _, n := range r.status().Nodes {
		if old[n.ID] {
			r.Errorf("%s has kept its disk", n.Addr)
		}
	}
	r.finish()
}

func TestThreeNodesRollUnderLoad(t *testing.T) { install(t, shape{nodes: 3, copies: 3}).roll() }

func TestFiveNodesRollUnderLoad(t *testing.T) {
	needLong(t)
	for _, copies := range []int{3, 5} {
		t.Run(fmt.Sprint(copies, " copies"), func(t *testing.T) { install(t, shape{nodes: 5, copies: copies}).roll() })
	}
}

func TestRollingOutlastsOldAddresses(t *testing.T) {
	needLong(t)
	install(t, shape{nodes: 3, copies: 3, slowDNS: true}).roll()
}

func TestScalingRestartsNothing(t *testing.T) {
	needLong(t)
	r := install(t, shape{nodes: 3, copies: 3, slowDNS: true})
	r.follow("Scaling up")
	if s := r.status(); len(s.Nodes) != 4 {
		t.Fatalf("the cluster has %d nodes", len(s.Nodes))
	}
	r.follow("Scaling down")
	r.expectStarts(1)

	evict := func(pod string) error {
		return r.api.call(t.Context(), http.MethodPost, inDefault+"/pods/"+pod+"/eviction", object{"apiVersion": "policy/v1", "kind": "Eviction", "metadata": object{"name": pod}}, nil)
	}
	r.await(func() error { return evict("kindred-2") })
	if err := evict("kindred-1"); !strings.Contains(fmt.Sprint(err), "disruption budget") {
		t.Errorf("a second eviction gave %v", err)
	}
	r.run("until [ $(kubectl get pod kindred-2 --output 'jsonpath={.metadata.deletionTimestamp}x' || echo gone) = x ]; do sleep 0.3; done; kubectl wait --for condition=Ready pod/kindred-2 --timeout 5m")
	r.finish()
}
