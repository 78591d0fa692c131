package deploy

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/kindred-db/kindred/internal/testkit/manual"
)

type ruleFile struct {
	Groups []struct {
		Rules []struct {
			Alert, Expr, For string
			Labels           struct{ Severity string }
		}
	}
}

func readYAML[T any](t *testing.T, path string) (value T) {
	t.Helper()
	text, err := os.ReadFile(path)
	if err == nil {
		err = yaml.Unmarshal(text, &value)
	}
	if err != nil {
		t.Fatal(err)
	}
	return value
}

func TestEveryAlertIsExplainedAndTested(t *testing.T) {
	type alertTest struct {
		Alert string `yaml:"alertname"`
		Fired []any  `yaml:"exp_alerts"`
	}
	fires, rests := map[string]bool{}, map[string]bool{}
	for _, group := range readYAML[struct {
		Tests []struct {
			Checks []alertTest `yaml:"alert_rule_test"`
		}
	}](t, "testdata/alerts.yml").Tests {
		for _, check := range group.Checks {
			fires[check.Alert], rests[check.Alert] = fires[check.Alert] || len(check.Fired) > 0, rests[check.Alert] || len(check.Fired) == 0
		}
	}

	var want []string
	for _, rule := range readYAML[ruleFile](t, "../../deploy/alerts.yml").Groups[0].Rules {
		want = append(want, fmt.Sprintf("| `%s` | %s | %s |", rule.Alert, rule.Labels.Severity, rule.For))
		if !fires[rule.Alert] || !rests[rule.Alert] {
			t.Errorf("testdata/alerts.yml must show %s both firing and not", rule.Alert)
		}
	}
	got := regexp.MustCompile("(?m)^\\| `Kindred[^|]*\\|[^|]*\\|[^|]*\\|").FindAllString(manual.Section(t, "../../docs/production.md", "Alerts"), -1)
	slices.Sort(got)
	slices.Sort(want)
	if !slices.Equal(got, want) {
		t.Errorf("docs/production.md has the alerts\n%q\nand the rules are\n%q", got, want)
	}
}
