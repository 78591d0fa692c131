package main

import (
	"bytes"
	"context"
	"strings"
	"testing"
)

// execute runs a command in this process, and returns what it printed.
func execute(ctx context.Context, args ...string) (string, error) {
	root, _ := newRoot()
	var out bytes.Buffer
	root.SetArgs(args)
	root.SetOut(&out)
	err := root.ExecuteContext(ctx)
	return out.String(), err
}

func noError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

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
