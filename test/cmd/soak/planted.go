package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/kindred-db/kindred/test/planted"
)

// A fault may make a test hang, which catches it too.
var plantedTestFlags = []string{"-test.failfast", "-test.timeout=2m"}

// plantFaults requires each fault to fail tests that pass without it.
func (w *workspace) plantFaults(ctx context.Context, _ time.Time) (string, error) {
	faults, err := planted.Load(w.tree)
	if err == nil && len(faults) == 0 {
		err = errors.New("test/planted has no patch")
	}
	var packages []string
	for _, f := range faults {
		packages = append(packages, f.Package)
	}
	packages = slices.Compact(slices.Sorted(slices.Values(packages)))
	if err == nil {
		err = worstOf(onEveryCore(packages, func(pkg string) error { return w.passesUnplanted(ctx, pkg) }))
	}
	if err != nil {
		return "none was tried", err
	}

	// Go's build cache goes by directory, so there is a copy for each core and not for each fault.
	trees := make(chan string, runtime.GOMAXPROCS(0))
	for i := range cap(trees) {
		tree := filepath.Join(w.scratch, fmt.Sprint("planted-", i))
		if err := os.CopyFS(tree, os.DirFS(w.tree)); err != nil {
			return "none was tried", err
		}
		trees <- tree
	}
	errs := onEveryCore(faults, func(f planted.Fault) error {
		tree := <-trees
		defer func() { trees <- tree }()
		err := w.catch(ctx, tree, f)
		if err != nil {
			fmt.Fprintf(w.progress, "  %s: %v\n", f.Name, err)
		} else {
			fmt.Fprintf(w.progress, "  %s: caught by %s\n", f.Name, f.Package)
		}
		return err
	})
	return fmt.Sprintf("%d of %d caught", len(faults)-len(errs), len(faults)), worstOf(errs)
}

func (w *workspace) passesUnplanted(ctx context.Context, pkg string) error {
	tests, err := w.compileTests(ctx, "unplanted-"+strings.ReplaceAll(path.Clean(pkg), "/", "-"), w.tree, pkg)
	if err == nil {
		err = tests.run(ctx, plantedTestFlags...)
	}
	if err != nil {
		return fmt.Errorf("the tests of %s did not pass with no fault planted: %w", pkg, err)
	}
	return nil
}

func (w *workspace) catch(ctx context.Context, tree string, f planted.Fault) (err error) {
	// Patching takes no time, and must not be left half done.
	patching := context.WithoutCancel(ctx)
	if err := f.Plant(patching, tree); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, f.Remove(patching, tree)) }()
	tests, err := w.compileTests(ctx, "planted-"+f.Name, tree, f.Package)
	if err != nil {
		return fmt.Errorf("%s did not compile: %w", f.Name, err)
	}
	err = tests.run(ctx, plantedTestFlags...)
	if err == nil {
		return fmt.Errorf("the tests of %s missed %s, which breaks this rule: %s", f.Package, f.Name, f.Rule)
	}
	// A program that was killed, or did not start, has caught nothing.
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.Exited() {
		return nil
	}
	return err
}

// onEveryCore does the work for every item, and returns the errors that are not nil.
func onEveryCore[T any](items []T, work func(T) error) []error {
	errs := make([]error, len(items))
	var workers errgroup.Group
	workers.SetLimit(runtime.GOMAXPROCS(0))
	for i, item := range items {
		workers.Go(func() error {
			errs[i] = work(item)
			return nil
		})
	}
	_ = workers.Wait() // The errors are in errs.
	return slices.DeleteFunc(errs, func(err error) bool { return err == nil })
}

// worstOf returns one error, so that running out of time cannot hide a failure.
func worstOf(errs []error) (worst error) {
	for _, err := range errs {
		if verdictOf(err) > verdictOf(worst) {
			worst = err
		}
	}
	return worst
}
