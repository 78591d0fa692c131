package planted

import (
	"path/filepath"
	"testing"
)

func TestEveryPatchApplies(t *testing.T) {
	root, err := filepath.Abs("../..")
	if err != nil {
		t.Fatal(err)
	}
	faults, err := Load(root)
	if err != nil || len(faults) == 0 {
		t.Fatalf("found %d faults: %v", len(faults), err)
	}
	for _, f := range faults {
		if err := f.Check(t.Context(), root); err != nil {
			t.Errorf("%vMake the same fault in the present code, and put git diff below the patch's header.", err)
		}
		if tests, _ := filepath.Glob(filepath.Join(root, f.Package, "*_test.go")); len(tests) == 0 {
			t.Errorf("%s is to be caught by %s, which has no tests", f.Name, f.Package)
		}
	}
}

func TestHeader(t *testing.T) {
	const diff = "diff --git a/x b/x\n"
	got, err := parse("x", "A rule\non two lines.\n\nCaught by: ./replica\n\n"+diff)
	if want := (Fault{"x", "A rule on two lines.", "./replica", diff}); got != want || err != nil {
		t.Errorf("got %+v, %v", got, err)
	}
	for _, text := range []string{
		"A rule.\nCaught by: ./replica\n",
		"A rule.\n" + diff,
		"Caught by: ./replica\n" + diff,
		"A rule.\nCaught by: ./replica\nCaught by: ./txn\n" + diff,
	} {
		if _, err := parse("x", text); err == nil {
			t.Errorf("%q was accepted", text)
		}
	}
}
