//go:build linux

package deploy

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/kindred-db/kindred/internal/server/certs"
)

// definitions are the files, in their makers' Go modules, that define the chart's custom resources.
var definitions = map[string][]string{
	"github.com/cert-manager/cert-manager@v1.18.2": {"deploy/crds/crd-certificates.yaml"},
	"github.com/prometheus-operator/prometheus-operator@v0.85.0": {
		"example/prometheus-operator-crd/monitoring.coreos.com_servicemonitors.yaml",
		"example/prometheus-operator-crd/monitoring.coreos.com_podmonitors.yaml",
		"example/prometheus-operator-crd/monitoring.coreos.com_prometheusrules.yaml",
	},
}

// apiServer is a real kube-apiserver on loopback.
type apiServer struct {
	addr, token string
	client      *http.Client
}

// startAPIServer points the desk's kubectl and helm at a new API server, which admits only pods of the standard "restricted".
func (d *desk) startAPIServer() *apiServer {
	ports := d.claimPorts()
	api := &apiServer{addr: ports.Addr(1), token: rand.Text()}
	etcd, etcdPeers := "http://"+ports.Addr(2), "http://"+ports.Addr(3)
	d.run("kindred certs --dir kube api")
	trust, err := certs.Trust(d.path("kube", certs.CAFile))
	d.must(err)
	api.client = &http.Client{Transport: &http.Transport{TLSClientConfig: trust}}
	d.write("kube/tokens", api.token+",admin,admin,system:masters\n")
	d.write("kube/config", fmt.Sprintf(`{"apiVersion": "v1", "kind": "Config", "current-context": "test",
		"clusters": [{"name": "test", "cluster": {"server": "https://%s", "certificate-authority": "ca.crt"}}],
		"users": [{"name": "test", "user": {"token": %q}}],
		"contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}]}`, api.addr, api.token))
	d.export("KUBECONFIG=" + d.path("kube/config"))

	d.serve("etcd", fmt.Sprintf("etcd --data-dir kube/etcd --listen-client-urls %[1]s --advertise-client-urls %[1]s"+
		" --listen-peer-urls %[2]s --initial-advertise-peer-urls %[2]s --initial-cluster default=%[2]s", etcd, etcdPeers))
	d.serve("apiserver", "kube-apiserver --etcd-servers "+etcd+" --bind-address 127.0.0.1 --advertise-address 127.0.0.1 --secure-port "+portOf(api.addr)+
		" --endpoint-reconciler-type none --service-cluster-ip-range 10.0.0.0/24 --token-auth-file kube/tokens --disable-admission-plugins ServiceAccount"+
		" --tls-cert-file kube/api/node.crt --tls-private-key-file kube/api/node.key --service-account-issuer test"+
		" --service-account-key-file kube/api/node.crt --service-account-signing-key-file kube/api/node.key")
	d.await(func() error { return api.call(d.Context(), http.MethodGet, "/readyz", nil, nil) })
	d.await(func() error { return api.call(d.Context(), http.MethodGet, inDefault, nil, nil) })
	d.run("kubectl label namespace default pod-security.kubernetes.io/enforce=restricted pod-security.kubernetes.io/warn=restricted")
	d.defineCustomResources()
	return api
}

func (d *desk) defineCustomResources() {
	var all []byte
	for module, files := range definitions {
		download := exec.CommandContext(d.Context(), "go", "mod", "download", "-json", module)
		download.Dir = d.dir
		out, err := download.Output()
		var found struct{ Dir string }
		if err != nil || json.Unmarshal(out, &found) != nil {
			d.Fatalf("download %s: %v: %s", module, err, out)
		}
		for _, file := range files {
			text, err := os.ReadFile(filepath.Join(found.Dir, file))
			d.must(err)
			// cert-manager's is a template, though only in its labels.
			all = fmt.Appendf(all, "\n---\n%s", regexp.MustCompile(`(?m)^.*\{\{.*$`).ReplaceAll(text, nil))
		}
	}
	d.write("definitions.yml", string(all))
	d.run("kubectl create --filename definitions.yml; kubectl wait --for condition=Established --filename definitions.yml --timeout 5m")
}

const inDefault = "/api/v1/namespaces/default"

// call sends and receives JSON. Either may be nil.
func (a *apiServer) call(ctx context.Context, method, path string, request, reply any) error {
	var body []byte
	if request != nil {
		body, _ = json.Marshal(request) // The tests' own maps always encode.
	}
	req, err := http.NewRequestWithContext(ctx, method, "https://"+a.addr+path, bytes.NewReader(body))
	if err != nil {
		return err
	}
	req.Header.Set("Authorization", "Bearer "+a.token)
	req.Header.Set("Content-Type", "application/json")
	if method == http.MethodPatch {
		req.Header.Set("Content-Type", "application/merge-patch+json")
	}
	resp, err := a.client.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	body, err = io.ReadAll(resp.Body)
	switch {
	case resp.StatusCode >= http.StatusMultipleChoices:
		return fmt.Errorf("%s %s: %s", method, path, body)
	case err != nil || reply == nil:
		return err
	}
	return json.Unmarshal(body, reply)
}

func TestAPIServerAcceptsTheChart(t *testing.T) {
	d := newDesk(t)
	d.startAPIServer()
	const apply = " | kubectl create --dry-run=server --validate=strict --warnings-as-errors --filename -"
	for _, nodes := range []int{1, 3, 5} {
		for _, values := range []string{leastValues, allValues} {
			d.run("set -o pipefail; helm template kindred deploy" + quoted(values+sized(nodes)) + apply)
		}
	}
	if _, err := d.try("helm template kindred deploy" + quoted(allValues) + " | sed s/renewBefore/renewAfter/" + apply); err == nil {
		t.Error("the API server accepts a field that does not exist")
	}
	d.export("IMAGE=kindred:1")
	d.run(d.code("kubernetes.md", "With cert-manager")[0])

	d.run(`kindred certs kindred.default.svc.cluster.local; echo rotated >shop.token; sleep() { :; }
		for name in kindred-tls shop-token; do kubectl create secret generic $name; done
		` + d.code("kubernetes.md", "Rotation")[0] + `spread
		kubectl get secret kindred-tls --output 'jsonpath={.data.ca\.crt}' | base64 --decode | cmp - certs/ca.crt
		kubectl get secret shop-token --output 'jsonpath={.data.token}' | base64 --decode | cmp - shop.token`)
}
