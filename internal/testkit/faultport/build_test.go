package faultport

import (
	"os/exec"
	"strings"
	"testing"
)

func TestOnlyTheFaultsBuildHasFaultControls(t *testing.T) {
	for tags, want := range map[string]bool{"": false, "faults": true} {
		packages, err := exec.Command("go", "list", "-deps", "-tags="+tags, "../../../cmd/kindred").Output()
		if err != nil {
			t.Fatal(err)
		}
		if got := strings.Contains(string(packages), "/internal/testkit/faultport\n"); got != want {
			t.Errorf("with tags %q, kindred contains this package: %t, want %t", tags, got, want)
		}
	}
}
