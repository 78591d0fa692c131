package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kindred-db/kindred/internal/testkit/workload"
)

func write(t *testing.T, path, content string) {
	t.Helper()
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o750), os.WriteFile(path, []byte(content), 0o600)); err != nil {
		t.Fatal(err)
	}
}

// checkout makes a repository whose one test wants Value to be positive, with a fault for each other value.
func checkout(t *testing.T, value string, faults ...string) string {
	dir := t.TempDir()
	write(t, filepath.Join(dir, "go.mod"), "module example\n")
	write(t, filepath.Join(dir, "p/p.go"), "package p\nconst Value = "+value+"\n")
	write(t, filepath.Join(dir, "p/p_test.go"), `package p; import "testing"; func Test(t *testing.T) { if Value <= 0 { t.Fail() } }`)
	for i, fault := range faults {
		write(t, filepath.Join(dir, fmt.Sprintf("test/planted/%d.patch", i)), "Value is positive.\nCaught by: ./p\n"+
			"diff --git a/p/p.go b/p/p.go\n--- a/p/p.go\n+++ b/p/p.go\n@@ -1,2 +1,2 @@\n package p\n-const Value = "+value+"\n+const Value = "+fault+"\n")
	}
	for _, args := range [][]string{{"init", "-q"}, {"add", "."}, {"-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "-q", "--no-gpg-sign", "-m", "Start"}} {
		if _, err := git(t.Context(), dir, args...); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func TestOnlyATestThatTheFaultBreaksCatchesIt(t *testing.T) {
	for want, tree := range map[string]string{
		"3 of 3 caught <nil>":                     checkout(t, "1", "0", "-1", "-2"),
		"1 of 2 caught the tests of ./p missed 1": checkout(t, "1", "0", "2"),
		"0 of 1 caught 0 did not compile":         checkout(t, "1", "("),
		"did not pass with no fault planted":      checkout(t, "0", "-1"),
	} {
		w, err := newWorkspace(t.Context(), tree, t.TempDir(), io.Discard)
		if err != nil {
			t.Fatal(err)
		}
		summary, err := w.plantFaults(t.Context(), time.Time{})
		if got := fmt.Sprint(summary, " ", err); !strings.Contains(got, want) || verdictOf(err) == incomplete {
			t.Errorf("got %q, want %q", got, want)
		}
		if err := w.remove(); err != nil {
			t.Error(err)
		}
	}
}

func TestPhaseWithNoTimeIsNotAPass(t *testing.T) {
	w, err := newWorkspace(t.Context(), checkout(t, "1", "0"), t.TempDir(), io.Discard)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = w.remove() })
	over, cancel := context.WithTimeout(t.Context(), 0)
	defer cancel()
	late := phase{"late", 1, w.plantFaults}
	ending := func(err error) phase {
		return phase{"other", 1, func(context.Context, time.Time) (string, error) { return "", err }}
	}
	for want, phases := range map[verdict][]phase{
		passed:     {ending(nil)},
		incomplete: {late, ending(nil)},
		failed:     {ending(worstOf([]error{errCutShort, io.EOF, errCutShort})), late},
	} {
		if got := runPhases(over, io.Discard, phases); got != want {
			t.Errorf("got %v, want %v", got, want)
		}
	}
}

func TestVerdictNamesTheCommitAndADirtyTree(t *testing.T) {
	tree := checkout(t, "1")
	clean, err := describeCommit(t.Context(), tree)
	if err != nil || len(clean) != 12 {
		t.Fatalf("got %q, %v", clean, err)
	}
	write(t, filepath.Join(tree, "new.go"), "")
	err = soak(t.Context(), options{tree: tree, out: t.TempDir(), time: time.Minute}, io.Discard)
	if !strings.HasPrefix(fmt.Sprint(err), "FAIL "+clean+" (dirty") {
		t.Errorf("got %v", err)
	}
}

func TestRepeatLeavesRoomForASlowStep(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for room, want := range map[time.Duration]int{0: 1, 10 * time.Second: 8} {
			if done, err := repeat(time.Now().Add(room), func(int) error {
				time.Sleep(time.Second)
				return nil
			}); done != want || err != nil {
				t.Errorf("%d steps were done in %v, want %d: %v", done, room, want, err)
			}
		}
	})
}

func TestRoundsReachEveryWorkloadOnEveryCluster(t *testing.T) {
	classic, firestore := len(workload.Names(false)), len(workload.Names(true))
	seen := map[string]bool{}
	for i := range len(clusters) * firestore {
		seen[fmt.Sprint(roundAt(i))] = true
	}
	if want := 2 * (classic + 2*firestore); len(seen) != want {
		t.Errorf("%d of %d were reached", len(seen), want)
	}
}

func TestEachClusterOfFiveHasItsFactorChanged(t *testing.T) {
	changed := map[cluster]bool{}
	for i := range 3 * len(clusters) {
		c, _ := roundAt(i)
		changed[c] = changed[c] || changesFactor(i)
	}
	for c, is := range changed {
		if is != (c.nodes == 5) {
			t.Errorf("%v: changed is %v", c, is)
		}
	}
}
