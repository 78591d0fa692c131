// Package planted keeps faults that the tests must catch, to show that the tests can fail.
//
// A fault is a file NAME.patch in this directory: a sentence that says which
// safety rule it breaks, a line that names the package whose own tests notice,
// and the output of git diff.
//
//	A fence must stop every later copy of the commit.
//
//	Caught by: ./replica
//
//	diff --git a/replica/apply.go b/replica/apply.go
//	...
//
// scripts/soak applies each to a copy of the tree, and runs those tests.
package planted

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
)

// Fault is one patch.
type Fault struct {
	Name string
	// Rule is the safety rule that it breaks.
	Rule string
	// Package is the one whose tests must fail, as a path from the root of the tree.
	Package string

	diff string
}

// Load reads the faults of the tree at root, in order of name.
func Load(root string) ([]Fault, error) {
	dir := filepath.Join(root, "test", "planted")
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	var faults []Fault
	for _, entry := range entries {
		name, isPatch := strings.CutSuffix(entry.Name(), ".patch")
		if !isPatch {
			continue
		}
		text, err := os.ReadFile(filepath.Join(dir, entry.Name()))
		if err != nil {
			return nil, err
		}
		fault, err := parse(name, string(text))
		if err != nil {
			return nil, fmt.Errorf("%s: %w", entry.Name(), err)
		}
		faults = append(faults, fault)
	}
	return faults, nil
}

var caughtBy = regexp.MustCompile(`(?m)^Caught by: (\./\S+)$`)

func parse(name, text string) (Fault, error) {
	start := strings.Index(text, "diff --git ")
	if start < 0 {
		return Fault{}, errors.New("it has no output of git diff")
	}
	header := text[:start]
	lines := caughtBy.FindAllStringSubmatch(header, -1)
	if len(lines) != 1 {
		return Fault{}, errors.New(`its header needs one line "Caught by: ./PACKAGE"`)
	}
	rule := strings.Join(strings.Fields(caughtBy.ReplaceAllString(header, "")), " ")
	if rule == "" {
		return Fault{}, errors.New("its header does not say which rule it breaks")
	}
	return Fault{Name: name, Rule: rule, Package: lines[0][1], diff: text[start:]}, nil
}

// Plant changes the tree at root, which is an absolute path.
func (f Fault) Plant(ctx context.Context, root string) error { return f.gitApply(ctx, root) }

// Remove undoes Plant.
func (f Fault) Remove(ctx context.Context, root string) error {
	return f.gitApply(ctx, root, "--reverse")
}

// Check returns the error that Plant would, and changes nothing.
func (f Fault) Check(ctx context.Context, root string) error { return f.gitApply(ctx, root, "--check") }

func (f Fault) gitApply(ctx context.Context, root string, flags ...string) error {
	cmd := exec.CommandContext(ctx, "git", append([]string{"apply"}, flags...)...)
	cmd.Dir = root
	cmd.Stdin = strings.NewReader(f.diff)
	// Below the top of some other repository, git would pass over every file and report success.
	cmd.Env = append(os.Environ(), "GIT_CEILING_DIRECTORIES="+filepath.Dir(root))
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s.patch does not apply: %w\n%s", f.Name, err, out)
	}
	return nil
}
