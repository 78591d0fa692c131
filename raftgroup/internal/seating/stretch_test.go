package seating

import (
	"fmt"
	"maps"
	"slices"
	"testing"
)

// Where a group lives is stored data, so these slots may never change.
func TestAConfinedNamespaceFillsItsStretchAndNoOtherSlot(t *testing.T) {
	layout := make(Layout, 241)
	layout.Confine(4)
	for namespace, want := range map[string][]int{
		"shop\x00\x00\x00":       {109, 110, 111, 112},
		"shop\x00\x00tenant\x00": {61, 62, 63, 64},
		"shop\x00other\x00\x00":  {200, 201, 202, 203},
		"shop\x00\x00t265\x00":   {239, 240, 1, 2},
	} {
		used := map[int]bool{}
		for i := range 100 {
			used[layout.Index(GroupID(fmt.Sprint(namespace, "Kind\x00", i)))] = true
		}
		var stretch []int
		for n := range 4 {
			stretch = append(stretch, layout.Along(layout.StretchOf(namespace), n))
		}
		if got := slices.Sorted(maps.Keys(used)); !slices.Equal(stretch, want) || !slices.Equal(got, slices.Sorted(slices.Values(want))) {
			t.Errorf("%q has the stretch %v and groups in %v, want %v", namespace, stretch, got, want)
		}
	}
	if got := layout.Index("\x00catalog"); got != SystemSlot {
		t.Errorf("the catalog is in slot %d", got)
	}
}
