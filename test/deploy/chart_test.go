//go:build linux

package deploy

import (
	"fmt"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"
)

const (
	leastValues = " --set image=kindred:1,mode=classic,tls.secretName=tls"
	allValues   = " --set image=kindred:1,mode=firestore,tls.issuerRef.name=ca,tls.clusterKeySecret=key,storage.className=fast,priorityClassName=high" +
		",monitoring.tokenSecret=monitor,monitoring.labels.release=prometheus,backup.tokenSecret=backup,backup.claimName=backups" +
		",proxy.tokenSecrets={shop},extraArgs={--slow-call=200ms},extraEnv[0].name=GOGC,extraEnv[0].value=off" +
		",networkPolicy.clients[0].podSelector.matchLabels.app=shop"
)

func sized(nodes int) string { return fmt.Sprintf(" --set replicas=%d,replicationFactor=%[1]d", nodes) }

func TestChartPassesLint(t *testing.T) {
	d := newDesk(t)
	for _, values := range []string{leastValues, allValues} {
		// Lint takes a template's own refusal for a remark.
		if out := d.run("helm lint --strict deploy 2>&1" + quoted(values)); strings.Contains(out, "funcMap fail") {
			t.Error(out)
		}
	}
}

// quoted keeps the shell from expanding the braces and brackets of some --set flags.
func quoted(values string) string { return " '" + strings.Join(strings.Fields(values), "' '") + "'" }

func TestChartRefusesWhatIsUnsafeOrMistyped(t *testing.T) {
	d := newDesk(t)
	for change, want := range map[string]string{
		"mode=":                                 "choose a mode",
		"mode=strong":                           "mode",
		"image=":                                "set image",
		"tls.secretName=":                       "set either tls.secretName",
		"tls.issuerRef.name=ca":                 "set either tls.secretName",
		"tls.secretName=,tls.issuerRef.name=ca": "set tls.clusterKeySecret",
		"replicas=2":                            "3 copies need as many replicas",
		"replicationFactor=2":                   "replicationFactor",
		"backup.tokenSecret=b":                  "together",
		"replica=5":                             "'replica' not allowed",
	} {
		_, err := d.try("helm template deploy" + leastValues + " --set " + change)
		if _, said, _ := strings.Cut(fmt.Sprint(err), "Error: "); !strings.Contains(said, want) {
			t.Errorf("%s gave %v", change, err)
		}
	}
}

func TestChartsAlertsKeepToTheirRelease(t *testing.T) {
	d := newDesk(t)
	var rules any
	for document := range strings.SplitSeq(d.run("helm template kindred deploy"+quoted(allValues)), "\n---\n") {
		var resource struct {
			Kind string
			Spec any
		}
		d.must(yaml.Unmarshal([]byte(document), &resource))
		if resource.Kind == "PrometheusRule" {
			rules = resource.Spec
		}
	}
	text, err := yaml.Marshal(rules)
	d.must(err)
	d.write("rules.yml", string(text))
	d.copyAlertTests()
	d.run(`sed -E 's,(job="|job: )kindred,\1default/kindred,' tests.yml >ours.yml; promtool test rules ours.yml`)
	// For another release's series, the same tests must find nothing firing.
	d.run(`sed -E 's,job="kindred,job="other/kindred,; /exp_(alerts|labels|annotations)/d' tests.yml >theirs.yml; promtool test rules theirs.yml`)
}
