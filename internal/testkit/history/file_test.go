package history

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestSaveAndLoad(t *testing.T) {
	want := &History{
		Workload: Resend, Nodes: 3, Setting: "kill", Crashes: []string{"n1"},
		Faults: []Fault{{"kill", "n2", 1, 2}}, Lags: []Lag{{1, 2, 3}},
		Ops: []Op{
			{Kind: Read, Invoke: 1, Complete: 2, Outcome: OK, Reads: []Entity{{Key: "A/a"}, {Key: "A/b", Tag: "t", Values: []int64{1 << 62}}}},
			{Kind: Txn, Invoke: 3, Complete: 4, Outcome: Unknown, Attempts: []Attempt{{true, 2, Unknown, "lost"}}},
		},
	}
	var file strings.Builder
	if err := want.Save(&file); err != nil {
		t.Fatal(err)
	}
	saved := file.String()
	for _, text := range []string{saved, "\ufeff" + strings.ReplaceAll(saved, "\n", "\r\n\r\n")} {
		got, err := Load(strings.NewReader(text))
		if err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Error(diff)
		}
	}
	for text, cause := range map[string]string{
		"":                   "first line",
		saved[:len(saved)-9]: "operation 2",
		saved[:strings.LastIndex(saved, `{"client"`)]:         "promises 2",
		strings.Replace(saved, `"ok"`, `"fine"`, 1):           `"fine"`,
		strings.Replace(saved, `"invoke":3`, `"invoke":5`, 1): "cannot run",
		strings.Replace(saved, `"reads"`, `"readings"`, 1):    "readings",
	} {
		if _, err := Load(strings.NewReader(text)); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("got %v, want an error with %q", err, cause)
		}
	}
}
