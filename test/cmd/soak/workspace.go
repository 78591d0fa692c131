package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"
)

// workspace is a copy of the tree, so that edits made during a run are not in its verdict.
type workspace struct {
	// scratch has the copies and the programs. tree is the first copy, which is never patched.
	scratch, tree string
	logs          string
	progress      io.Writer
}

func git(ctx context.Context, dir string, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, "git", args...)
	cmd.Dir, cmd.Stderr = dir, os.Stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("git %s in %s: %w", args[0], dir, err)
	}
	return string(out), nil
}

func describeCommit(ctx context.Context, tree string) (string, error) {
	commit, err := git(ctx, tree, "rev-parse", "--short=12", "HEAD")
	if err != nil {
		return "", err
	}
	commit = strings.TrimSpace(commit)
	changes, err := git(ctx, tree, "status", "--porcelain", "--untracked-files=normal")
	if changes != "" {
		commit += " (dirty: the tree has uncommitted changes)"
	}
	return commit, err
}

func newWorkspace(ctx context.Context, source, logs string, progress io.Writer) (*workspace, error) {
	names, err := git(ctx, source, "ls-files", "-z", "--cached", "--others", "--exclude-standard")
	if err != nil {
		return nil, err
	}
	w := &workspace{progress: progress}
	if w.logs, err = filepath.Abs(logs); err != nil {
		return nil, err
	}
	if err := os.MkdirAll(w.logs, 0o750); err != nil {
		return nil, err
	}
	if w.scratch, err = os.MkdirTemp("", "kindred-soak-"); err != nil {
		return nil, err
	}
	w.tree = filepath.Join(w.scratch, "tree")
	for name := range strings.FieldsFuncSeq(names, func(c rune) bool { return c == 0 }) {
		// Git still lists a file whose deletion is not staged.
		if err := copyFile(filepath.Join(source, name), filepath.Join(w.tree, name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, errors.Join(err, w.remove())
		}
	}
	return w, nil
}

func copyFile(from, to string) error {
	info, err := os.Stat(from)
	if err != nil {
		return err
	}
	content, err := os.ReadFile(from)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(to), 0o750); err != nil {
		return err
	}
	return os.WriteFile(to, content, info.Mode())
}

func (w *workspace) remove() error { return os.RemoveAll(w.scratch) }

// cleanupTime is what an interrupted program gets to stop its nodes.
const cleanupTime = 15 * time.Second

// run runs a program in a directory, and adds its output to the named log.
func (w *workspace) run(ctx context.Context, log, dir, program string, args ...string) error {
	file, err := os.OpenFile(filepath.Join(w.logs, log+".log"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer file.Close()
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = dir, file, file
	cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) }
	cmd.WaitDelay = cleanupTime
	fmt.Fprintln(file, "$", cmd)
	err = cmd.Run()
	if err == nil {
		return nil
	}
	if ctx.Err() != nil {
		err = errCutShort
	}
	return fmt.Errorf("%w; see %s", err, file.Name())
}

// testProgram is one package's tests, compiled.
type testProgram struct {
	w                *workspace
	log, dir, binary string
}

func (w *workspace) compileTests(ctx context.Context, log, tree, pkg string) (testProgram, error) {
	p := testProgram{w, log, filepath.Join(tree, pkg), filepath.Join(w.scratch, log+".test")}
	return p, w.run(ctx, log, tree, "go", "test", "-c", "-vet=off", "-o", p.binary, pkg)
}

func (p testProgram) run(ctx context.Context, args ...string) error {
	return p.w.run(ctx, p.log, p.dir, p.binary, args...)
}
