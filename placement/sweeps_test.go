package placement

import (
	"fmt"
	"testing"

	"github.com/kindred-db/kindred/internal/base/dberr"
)

func TestAPolicyKeepsItsIndexUntilItsPropertyChanges(t *testing.T) {
	var c Catalog
	for _, step := range []struct {
		set  TTLPolicy
		want string
	}{
		{TTLPolicy{Kind: "B", Property: "p"}, "[{1 B p 0}]"},
		{TTLPolicy{ID: 1, Kind: "A", Property: "p"}, "[{2 A p 0} {1 B p 0}]"},
		{TTLPolicy{Kind: "B", Property: "p", OffsetSeconds: maxTTLOffset}, "[{2 A p 0} {1 B p 2147483647}]"},
		{TTLPolicy{Kind: "B", Property: "q"}, "[{2 A p 0} {3 B q 0}]"},
	} {
		if err := c.SetTTL(step.set); err != nil || fmt.Sprint(c.TTL) != step.want {
			t.Fatalf("after %v there are %v, %v; want %s", step.set, c.TTL, err, step.want)
		}
	}
	// The old index's rows may still be on their way out.
	c.RemoveTTL("A")
	if err := c.SetTTL(TTLPolicy{Kind: "A", Property: "p"}); err != nil {
		t.Fatal(err)
	}
	if kept := c.KeptIndexes(); len(kept) != 2 || kept[0].ID != 3 || kept[1].ID != 4 || kept[1].Expiry != "p" {
		t.Errorf("the indexes are %+v, want 3 and a new one", kept)
	}
}

func TestPoliciesHaveLimits(t *testing.T) {
	var c Catalog
	for _, bad := range []TTLPolicy{{Property: "p"}, {Kind: "K"}, {Kind: "K", Property: "p", OffsetSeconds: -1}, {Kind: "K", Property: "p", OffsetSeconds: maxTTLOffset + 1}} {
		if err := c.SetTTL(bad); !dberr.Is(err, dberr.Invalid) || len(c.TTL) > 0 {
			t.Errorf("%v gives %v, and leaves %v", bad, err, c.TTL)
		}
	}
	for i := range maxTTLPolicies + 1 {
		if err := c.SetTTL(TTLPolicy{Kind: fmt.Sprint(i), Property: "p"}); dberr.Is(err, dberr.Precondition) != (i == maxTTLPolicies) {
			t.Fatalf("policy %d gives %v", i, err)
		}
	}
}

func TestOnlyTheOldestEndedDeletionsAreForgotten(t *testing.T) {
	var c Catalog
	begin := func() error {
		c.Version++
		return c.BeginDeletion(Deletion{Query: []byte("q"), Cursor: []byte("c")})
	}
	const begun = 3 * endedDeletions
	for range begun {
		if err := begin(); err != nil {
			t.Fatal(err)
		}
		if c.Version > 1 {
			c.Deletion(c.Version).End(DeletionDone)
		}
	}
	if !c.Deletion(1).Running() || c.Deletion(2) != nil || c.Deletion(begun-endedDeletions+1) == nil {
		t.Errorf("the catalog has %+v", c.Deletions)
	}
	if last := c.Deletion(begun); last.Query != nil || last.Cursor != nil {
		t.Errorf("an ended deletion still names data: %+v", last)
	}
	for running := 1; running <= maxRunningDeletions; running++ {
		if err := begin(); dberr.Is(err, dberr.Exhausted) != (running == maxRunningDeletions) {
			t.Fatalf("with %d running, another gives %v", running, err)
		}
	}
}
