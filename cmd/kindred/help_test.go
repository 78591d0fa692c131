package main

import (
	"strings"
	"testing"
)

func TestEveryCommandGivesHelp(t *testing.T) {
	root, _ := newRoot()
	root.InitDefaultHelpCmd()
	root.InitDefaultCompletionCmd()
	lines := []string{"kindred", "kindred gcloud beta emulators", "kindred gcloud emulators firestore start", "kindred gcloud config set account a"}
	for _, cmd := range descendants(root) {
		lines = append(lines, cmd.CommandPath())
	}
	for _, line := range lines {
		for _, flag := range []string{"--help", "-h"} {
			if out, err := execute(t.Context(), append(strings.Fields(line)[1:], flag)...); err != nil || !strings.Contains(out, "Usage:") {
				t.Errorf("%s %s gave %v and printed %q", line, flag, err, out)
			}
		}
	}
}
