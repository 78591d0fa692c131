package main

import (
	"fmt"
	"strings"
	"testing"

	"github.com/spf13/cobra"
)

func TestFlagsThatClashAreNamedPlainly(t *testing.T) {
	for line, want := range map[string]string{
		"emulator --consistency 0.9 --use-firestore-in-datastore-mode": "--consistency and --use-firestore-in-datastore-mode cannot be used together; give only one",
		"node drain n --dry-run --cancel":                              "--cancel and --dry-run cannot be used together; give only one",
		"recover n1":                                                   "give --into or --dry-run",
		"pair --left":                                                  "--left and --right go together; give --right too",
	} {
		root, started := newRoot()
		pair := &cobra.Command{Use: "pair", Run: func(*cobra.Command, []string) {}}
		pair.Flags().Bool("left", false, "")
		pair.Flags().Bool("right", false, "")
		pair.MarkFlagsRequiredTogether("left", "right")
		root.AddCommand(pair)
		root.SetArgs(strings.Fields(line))
		// A command that has not started ends with exitUsage.
		if err := root.ExecuteContext(t.Context()); fmt.Sprint(err) != want || *started {
			t.Errorf("%s gave %v (started: %v), want %s", line, err, *started, want)
		}
	}
}
