package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/kindred-db/kindred/internal/testkit/manual"
)

var updateManual = flag.Bool("update", false, "rewrite the reference in docs/cli.md from the commands' help")

const (
	manualPath = "../../docs/cli.md"
	// referenceMark ends the part of the manual that is written by hand.
	referenceMark = "<!-- The rest is the commands' own help: go test ./cmd/kindred -run TestManual -update -->\n"
)

func descendants(cmd *cobra.Command) (all []*cobra.Command) {
	for _, child := range cmd.Commands() {
		all = append(append(all, child), descendants(child)...)
	}
	return all
}

// reference is every command's help as Markdown. The flags that clients share are given once, by hand.
func reference(all []*cobra.Command) string {
	shared := pflag.NewFlagSet("", pflag.ContinueOnError)
	new(clientFlags).add(shared)
	var index, body strings.Builder
	index.WriteString("\n## Commands\n\n| Command | Purpose |\n| --- | --- |\n")
	for _, cmd := range all {
		name := cmd.CommandPath()
		fmt.Fprintf(&index, "| [`%s`](#%s) | %s |\n", name, strings.ReplaceAll(name, " ", "-"), cmd.Short)
		own, common := pflag.NewFlagSet("", pflag.ContinueOnError), []string{}
		for _, flags := range []*pflag.FlagSet{cmd.LocalFlags(), cmd.InheritedFlags()} {
			flags.VisitAll(func(f *pflag.Flag) {
				if same := shared.Lookup(f.Name); same != nil && same.Usage == f.Usage {
					common = append(common, "--"+f.Name)
				} else {
					own.AddFlag(f)
				}
			})
		}
		if len(common) > 0 {
			common = []string{"      also " + strings.Join(common, ", ")}
		}
		parts := []string{cmd.UseLine(), cmd.Long, own.FlagUsages() + strings.Join(common, ""), "Example:\n" + cmd.Example}
		for i := range parts {
			parts[i] = strings.TrimRight(parts[i], "\n")
		}
		parts = slices.DeleteFunc(parts, func(part string) bool { return part == "" })
		fmt.Fprintf(&body, "\n### %s\n\n```text\n%s\n```\n", name, strings.Join(parts, "\n\n"))
	}
	return index.String() + body.String()
}

func TestManualHasEveryCommandWithAnExample(t *testing.T) {
	root, _ := newRoot()
	all := descendants(root)
	for _, cmd := range all {
		if cmd.Short == "" || !strings.Contains(cmd.Example, cmd.CommandPath()) {
			t.Errorf("%s lacks a summary, or an example of itself", cmd.CommandPath())
		}
	}
	text, err := os.ReadFile(manualPath)
	if err != nil {
		t.Fatal(err)
	}
	byHand, got, _ := strings.Cut(strings.ReplaceAll(string(text), "\r\n", "\n"), referenceMark)
	want := reference(all)
	if *updateManual {
		if err := os.WriteFile(manualPath, []byte(byHand+referenceMark+want), 0o600); err != nil {
			t.Fatal(err)
		}
	} else if got != want {
		t.Error("docs/cli.md is out of date; run: go test ./cmd/kindred -run TestManual -update")
	}
}

var (
	shellBlock = regexp.MustCompile("(?s)```sh\n(.*?)```")
	// commandLine takes what follows the program's name, up to the shell's next operator or comment.
	commandLine = regexp.MustCompile(`(?m)(?:^|[|(] ?|&& )kindred((?: +(?:"[^"]*"|'[^']*'|[^\s|&>#)"']+))+)`)
	shellWord   = regexp.MustCompile(`"[^"]*"|'[^']*'|\S+`)
)

func parse(args []string) error {
	root, _ := newRoot()
	cmd, flags, err := root.Find(args)
	if err != nil {
		return err
	}
	return errors.Join(cmd.ParseFlags(flags), cmd.ValidateRequiredFlags(), cmd.ValidateArgs(cmd.Flags().Args()))
}

func TestEveryCommandLineInTheDocsParses(t *testing.T) {
	lines := 0
	for path, page := range manual.Pages(t, "../..") {
		for _, block := range shellBlock.FindAllStringSubmatch(page, -1) {
			for _, line := range commandLine.FindAllStringSubmatch(strings.ReplaceAll(block[1], "\\\n", ""), -1) {
				lines++
				args := shellWord.FindAllString(line[1], -1)
				for i, arg := range args {
					args[i] = strings.Trim(arg, `"'`)
				}
				if err := parse(args); err != nil {
					t.Errorf("%s: kindred%s: %v", path, line[1], err)
				}
			}
		}
	}
	if lines < 50 {
		t.Errorf("only %d command lines were found", lines)
	}
}
