//go:build linux

package deploy

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/kindred-db/kindred/internal/client/dial"
)

func TestAlertRulesPassTheirTests(t *testing.T) {
	d := newDesk(t)
	d.copyAlertTests()
	d.run("cp deploy/alerts.yml rules.yml; promtool check rules rules.yml; promtool test rules tests.yml")
}

type prometheus struct {
	*desk
	addr string
}

// query returns the labels of each series that an expression gives now.
func (p prometheus) query(expr string) ([]map[string]string, error) {
	body, err := dial.Target{Addr: p.addr}.Stream(p.Context(), http.MethodGet, "/api/v1/query?query="+url.QueryEscape(expr), "", nil)
	if err != nil {
		return nil, err
	}
	defer body.Close()
	var answer struct {
		Data struct {
			Result []struct{ Metric map[string]string }
		}
	}
	err = json.NewDecoder(body).Decode(&answer)
	var series []map[string]string
	for _, r := range answer.Data.Result {
		series = append(series, r.Metric)
	}
	return series, err
}

func (p prometheus) awaitData(expr string) {
	p.Helper()
	p.await(func() error {
		series, err := p.query(expr)
		if err == nil && len(series) == 0 {
			err = fmt.Errorf("%s gives nothing", expr)
		}
		return err
	})
}

// awaitAlerts waits until just these alerts are pending or firing.
func (p prometheus) awaitAlerts(want ...string) {
	p.Helper()
	p.await(func() error {
		// Whether these hold depends on the machine that runs the test.
		series, err := p.query(`count by (alertname) (ALERTS{alertname!~"KindredDisk.*|KindredLookupsSlow"})`)
		var got []string
		for _, labels := range series {
			got = append(got, labels["alertname"])
		}
		slices.Sort(got)
		if err == nil && !slices.Equal(got, want) {
			err = fmt.Errorf("the alerts are %v, want %v", got, want)
		}
		return err
	})
}

func TestPrometheusScrapesASecuredCluster(t *testing.T) {
	d := newDesk(t)
	c, ports := d.startSecured("db", 3), d.claimPorts()
	p, proxy, proxyMetrics := prometheus{d, ports.Addr(1)}, ports.Addr(2), ports.Addr(3)
	d.run(`kindred token create prometheus --role monitor >prometheus.token
		kindred token create shop --role writer --expires 29d >shop.token
		cp certs/ca.crt deploy/alerts.yml .`)
	d.serve("proxy", "kindred proxy --token-file shop.token --listen "+proxy+" --metrics-listen "+proxyMetrics)
	config := strings.NewReplacer(
		"db1.example.com:8081", c.Node(0).Addr, "db2.example.com:8081", c.Node(1).Addr, "db3.example.com:8081", c.Node(2).Addr, "app1.example.com:8433", proxyMetrics,
	).Replace(d.code("monitoring.md", "Metrics")[0])
	if strings.Contains(config, "example.com") {
		t.Fatalf("Prometheus would scrape a stranger:\n%s", config)
	}
	d.write("prometheus.yml", "global: {scrape_interval: 1s, evaluation_interval: 1s}\n"+config)
	d.serve("prometheus", "prometheus --config.file prometheus.yml --storage.tsdb.path series --web.listen-address "+p.addr)
	d.shopBriefly(proxy)
	p.awaitData("sum(up) == 4")

	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	d.must(json.Unmarshal([]byte(d.read("deploy/dashboard.json")), &dashboard))
	queries := 0
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			// The panel of calls that did not succeed needs one, on a node that Prometheus has seen before.
			_, _ = d.try("kindred query --project shop 'SELECT nonsense'")
			p.awaitData(strings.NewReplacer("$job", "kindred", "$__rate_interval", "1m").Replace(target.Expr))
			queries++
		}
	}
	if queries == 0 {
		t.Error("the dashboard has no queries")
	}
	for _, metric := range regexp.MustCompile(`\bkindred_[a-z_]+`).FindAllString(d.read("alerts.yml"), -1) {
		p.awaitData(metric)
	}
	t.Logf("all %d queries of the dashboard gave data", queries)

	p.awaitAlerts("KindredBackupOld", "KindredTokenExpiring")
	d.run("kindred backup first; kindred token rotate shop --expires 90d")
	p.awaitAlerts()
	c.Node(2).Kill()
	p.awaitAlerts("KindredNodeDown", "KindredSlotsShortOfCopies")
	c.Node(1).Kill()
	p.awaitAlerts("KindredNodeDown", "KindredProxyCutOff", "KindredSlotsShortOfCopies", "KindredSlotsUnavailable")
}

// copyAlertTests makes tests.yml, which tests the rules in rules.yml.
func (d *desk) copyAlertTests() {
	text, err := os.ReadFile("testdata/alerts.yml")
	d.must(err)
	d.write("tests.yml", string(text))
}
