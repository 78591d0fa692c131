package kindredtest_test

import (
	"fmt"
	"testing"
	"time"

	"cloud.google.com/go/datastore"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/kindred-db/kindred/kindredtest"
)

func wantNote(t *testing.T, client *datastore.Client, key *datastore.Key, want int) {
	t.Helper()
	var got note
	if err := client.Get(t.Context(), key, &got); err != nil || got.N != want {
		t.Fatalf("%v is %v, %v; want %d", key, got, err, want)
	}
}

// Among this many groups, each node is the home of some.
const manyGroups = 20

func TestHeldReplicaIsStaleWhileStrongReadsAreNot(t *testing.T) {
	t.Parallel()
	c := kindredtest.New(t)
	var keys []*datastore.Key
	for i := range manyGroups {
		keys = append(keys, put(t, c.Client, fmt.Sprint(i), 0))
	}
	other := c.ClientOf(1)
	sum := func(client *datastore.Client) (total int) {
		var notes []note
		_, err := client.GetAll(t.Context(), datastore.NewQuery("Note"), &notes)
		must(t, err)
		for _, n := range notes {
			total += n.N
		}
		return total
	}
	for round := 1; round <= 2; round++ {
		c.Hold()
		for _, key := range keys {
			_, err := c.Client.RunInTransaction(t.Context(), func(tx *datastore.Transaction) error {
				var n note
				if err := tx.Get(key, &n); err != nil {
					return err
				}
				_, err := tx.Put(key, &note{n.N + 1})
				return err
			})
			must(t, err)
			wantNote(t, c.Client, key, round)
			var strong, eventual []note
			_, err = c.Client.GetAll(t.Context(), datastore.NewQuery("Note").Ancestor(key), &strong)
			must(t, err)
			_, err = c.Client.GetAll(t.Context(), datastore.NewQuery("Note").Ancestor(key).EventualConsistency(), &eventual)
			must(t, err)
			if strong[0].N != round || eventual[0].N != round-1 {
				t.Fatalf("in round %d ancestor queries give %v, and %v when eventual", round, strong, eventual)
			}
		}
		before, after := (round-1)*manyGroups, round*manyGroups
		if held, free := sum(c.Client), sum(other); held != before || free != after {
			t.Fatalf("the held replica sums to %d and another to %d; want %d and %d", held, free, before, after)
		}
		c.Release(keys[0])
		if sum(c.Client) != before+1 {
			t.Fatalf("with one group released the sum is %d, want %d", sum(c.Client), before+1)
		}
		c.Release()
		if sum(c.Client) != after {
			t.Fatalf("with all released the sum is %d, want %d", sum(c.Client), after)
		}
	}
}

func TestFirestoreModeIsFreshEvenWhenHeld(t *testing.T) {
	t.Parallel()
	c := kindredtest.New(t, kindredtest.FirestoreMode())
	c.Hold()
	c.HoldIndexes()
	for i := range 3 {
		put(t, c.Client, fmt.Sprint(i), i)
		wantNotes(t, c.Client, i+1)
	}
}

func TestHeldIndexesOmitNewMatchesAndDeletedEntities(t *testing.T) {
	t.Parallel()
	c := kindredtest.New(t)
	deleted := put(t, c.Client, "deleted", 1)
	c.HoldIndexes()
	must(t, c.Client.Delete(t.Context(), deleted))
	added := put(t, c.Client, "added", 1)
	for name, q := range map[string]struct {
		*datastore.Query
		want int
	}{
		"global":   {datastore.NewQuery("Note"), 0},
		"ancestor": {datastore.NewQuery("Note").Ancestor(added), 1},
		"eventual": {datastore.NewQuery("Note").Ancestor(added).EventualConsistency(), 0},
	} {
		if keys, err := c.Client.GetAll(t.Context(), q.Query, new([]note)); err != nil || len(keys) != q.want {
			t.Errorf("the %s query finds %v, %v; want %d", name, keys, err, q.want)
		}
	}
	c.ReleaseIndexes()
	put(t, c.Client, "later", 1)
	wantNotes(t, c.Client, 2)
}

func TestHazardsAndResetsKeepToTheirProject(t *testing.T) {
	t.Parallel()
	shared := kindredtest.New(t)
	for p := range 4 {
		t.Run(fmt.Sprint(p), func(t *testing.T) {
			t.Parallel()
			c := shared.InProject(t, fmt.Sprint("project", p))
			for i := range 5 {
				tx, err := c.Client.NewTransaction(t.Context())
				must(t, err)
				c.FailCommits(1, codes.Internal)
				if _, err := c.Client.Put(t.Context(), datastore.NameKey("Note", "a", nil), &note{}); status.Code(err) != codes.Internal {
					t.Fatalf("the commit that was to fail: %v", err)
				}
				key := put(t, c.Client, "a", i)
				c.Hold()
				_, err = tx.Put(datastore.NameKey("Note", "b", nil), &note{})
				must(t, err)
				_, err = tx.Commit()
				must(t, err)
				wantNote(t, c.Client, key, i)
				wantNotes(t, c.Client, 1)
				c.Reset()
				wantNotes(t, c.Client, 0)
			}
		})
	}
}

func TestLagIsRealAndCatchUpEndsIt(t *testing.T) {
	t.Parallel()
	c := kindredtest.New(t, kindredtest.Lag(20*time.Millisecond))
	keys, notes := make([]*datastore.Key, manyGroups), make([]note, manyGroups)
	for i := range keys {
		keys[i] = datastore.IncompleteKey("Note", nil)
	}
	written, missed := 0, false
	for !missed {
		_, err := c.Client.PutMulti(t.Context(), keys, notes)
		must(t, err)
		written += manyGroups
		missed = count(c.Client, "Note") < written
		if !missed && written > 100*manyGroups {
			t.Fatal("no global query ever missed a write")
		}
		c.CatchUp()
		wantNotes(t, c.Client, written)
	}
}

func TestDeclaredIndexesServeAtOnceAndOutliveAReset(t *testing.T) {
	t.Parallel()
	c := kindredtest.New(t, kindredtest.RequireIndexes(), kindredtest.Indexes(`
indexes:
- kind: Account
  properties: [{name: Active}, {name: Balance, direction: desc}]
`))
	active := datastore.NewQuery("Account").FilterField("Active", "=", true).KeysOnly()
	for _, name := range []string{"a", "b"} {
		checked(c.Client.Put(t.Context(), account(name), &Account{Active: true}))
		if keys, err := c.Client.GetAll(t.Context(), active.Order("-Balance"), nil); err != nil || len(keys) != 1 {
			t.Fatalf("a query with an index: %v, %v", keys, err)
		}
		if _, err := c.Client.GetAll(t.Context(), active.Order("Email"), nil); status.Code(err) != codes.FailedPrecondition {
			t.Fatalf("a query with none: %v", err)
		}
		c.Reset()
	}
}

func TestChangesAreWholeUnderHazards(t *testing.T) {
	c := kindredtest.New(t)
	put(t, c.Client, "earlier", 1)
	changes := c.Changes()
	for _, hazard := range []struct {
		name         string
		begin, cease func()
	}{
		{"held", func() { c.Hold() }, func() { c.Release() }},
		{"cut off", func() { c.Partition(0) }, c.Heal},
		{"stopped", func() { c.Stop(0) }, func() { c.Restart(0) }},
	} {
		hazard.begin()
		key := put(t, c.ClientOf(1), hazard.name, 1)
		if got := changes.Commits(); len(got) != 1 || len(got[0].Changes) != 1 || !got[0].Changes[0].Key.Equal(key) {
			t.Errorf("with a node %s, the commits are %v", hazard.name, got)
		}
		hazard.cease()
	}
	if got := changes.Commits(); len(got) > 0 {
		t.Errorf("with nothing written, the commits are %v", got)
	}
}
