package kindredtest_test

import (
	"slices"
	"testing"
	"time"

	"cloud.google.com/go/datastore"

	"github.com/kindred-db/kindred/kindredtest"
)

func putEnding(t *testing.T, c *kindredtest.Cluster, name string, ends datastore.Property) {
	t.Helper()
	key := datastore.NameKey("Session", name, nil)
	if _, err := c.Client.Put(t.Context(), key, &datastore.PropertyList{ends}); err != nil {
		t.Fatal(err)
	}
}

func wantSessions(t *testing.T, c *kindredtest.Cluster, want ...string) {
	t.Helper()
	keys, err := c.Client.GetAll(t.Context(), datastore.NewQuery("Session").KeysOnly(), nil)
	var got []string
	for _, key := range keys {
		got = append(got, key.Name)
	}
	if err != nil || !slices.Equal(got, want) {
		t.Fatalf("the sessions are %q (%v), want %q", got, err, want)
	}
}

func TestOnlyATimestampExpiresAndOnlyAfterTheOffset(t *testing.T) {
	c, now := kindredtest.New(t, kindredtest.FirestoreMode()), time.Now()
	for name, ends := range map[string]datastore.Property{
		"array":     {Name: "ends", Value: []any{now}},
		"indexed":   {Name: "ends", Value: now},
		"integer":   {Name: "ends", Value: now.UnixMicro()},
		"later":     {Name: "ends", Value: now.Add(24 * time.Hour)},
		"null":      {Name: "ends"},
		"other":     {Name: "ends2", Value: now},
		"unindexed": {Name: "ends", Value: now, NoIndex: true},
	} {
		putEnding(t, c, name, ends)
	}
	c.SetTTL("Session", "ends", time.Hour)
	c.AdvanceTTL(30 * time.Minute)
	wantSessions(t, c, "array", "indexed", "integer", "later", "null", "other", "unindexed")
	feed := c.Changes("Session")
	c.AdvanceTTL(time.Hour)
	var deleted []string
	for _, commit := range feed.Commits() {
		for _, change := range commit.Changes {
			if change.Old != nil && change.New == nil {
				deleted = append(deleted, change.Key.Name)
			}
		}
	}
	if slices.Sort(deleted); !slices.Equal(deleted, []string{"indexed", "unindexed"}) {
		t.Errorf("the feed has deletions of %q", deleted)
	}
	wantSessions(t, c, "array", "integer", "later", "null", "other")
}

func TestTTLReachesIntoEmbeddedEntities(t *testing.T) {
	c := kindredtest.New(t)
	c.SetTTL("Session", "lease.ends", 0)
	putEnding(t, c, "a", datastore.Property{Name: "lease", Value: &datastore.Entity{Properties: []datastore.Property{{Name: "ends", Value: time.Now()}}}})
	c.AdvanceTTL(time.Minute)
	wantSessions(t, c)
}

func TestTTLsTimeKeepsToItsProjectAndEndsWithAReset(t *testing.T) {
	c := kindredtest.New(t)
	c.SetTTL("Session", "ends", 0)
	a, b := c.InProject(t, "a"), c.InProject(t, "b")
	inAnHour := datastore.Property{Name: "ends", Value: time.Now().Add(time.Hour)}
	putEnding(t, a, "x", inAnHour)
	putEnding(t, b, "x", inAnHour)
	a.AdvanceTTL(2 * time.Hour)
	wantSessions(t, a)
	wantSessions(t, b, "x")

	a.Reset()
	putEnding(t, a, "y", inAnHour)
	b.AdvanceTTL(2 * time.Hour)
	wantSessions(t, a, "y")
	wantSessions(t, b)
}
