package index

import (
	"bytes"
	"maps"
	"slices"
	"strings"
	"testing"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"
	"go.yaml.in/yaml/v3"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/model/entity"
	qt "github.com/kindred-db/kindred/internal/testkit/querymodel"
)

// rows is a kv.Writer that objects to needless changes.
type rows map[string]string

func (r rows) Set(key, value []byte) {
	if old, exists := r[string(key)]; exists && old == string(value) {
		panic("a row was written again")
	}
	r[string(key)] = string(value)
}

func (r rows) Delete(key []byte) {
	if _, exists := r[string(key)]; !exists {
		panic("an absent row was deleted")
	}
	delete(r, string(key))
}

func (rows) DeleteRange(_, _ []byte) { panic("DeleteRange") }

type discard struct{ rows }

func (discard) Set(_, _ []byte) {}
func (discard) Delete([]byte)   {}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func stored(properties map[string]*pb.Value) *entity.Stored {
	return &entity.Stored{Properties: must(entity.EncodeProperties(properties))}
}

func storedProps(properties qt.Props) *entity.Stored {
	return stored(qt.Entity(nil, properties).Properties)
}

var (
	child      = entity.EncodeKey(qt.Key("p", "Parent", "name", "A", 1))
	composites = []Definition{
		{ID: 1, Kind: "A", Properties: []Property{{Name: "a"}, {Name: "b", Descending: true}}},
		{ID: 2, Kind: "A", Ancestor: true, Properties: []Property{{Name: "e.x"}, {Name: entity.KeyProperty, Descending: true}}},
		{ID: 3, Kind: "B", Properties: []Property{{Name: "a"}, {Name: "b"}}},
	}
)

func TestEncodedValuesKeepOrder(t *testing.T) {
	g := qt.NewGenerator("p", 1)
	for range 20000 {
		a, b := g.Scalar(), g.Scalar()
		x, y := must(EncodeValue(a)), must(EncodeValue(b))
		if bytes.Compare(x, y) != qt.Compare(a, b) || qt.Compare(Project(x), a) != 0 {
			t.Fatalf("%v is %x and %v is %x", a, x, b, y)
		}
		descending := Property{Descending: true}
		if both := AppendFlipped(nil, slices.Concat(x, y), 0xff); descending.Len(both) != len(x) || descending.Len(both[:len(x)-1]) != -1 {
			t.Fatalf("the length of %x is wrong", x)
		}
	}
}

func TestUpdatesLeaveTheRowsOfAFreshWrite(t *testing.T) {
	g, updated := qt.NewGenerator("p", 1), rows{}
	var x Writer
	var before *entity.Stored
	for range 500 {
		after := stored(g.Entity().Properties)
		must(x.Update(updated, child, before, after, composites))
		fresh := rows{}
		count := must(x.Update(fresh, child, nil, after, nil))
		for _, d := range composites {
			count += must(x.Build(fresh, child, after, d))
		}
		if !maps.Equal(updated, fresh) || count != len(fresh) {
			t.Fatalf("updates leave %q, but a write and builds stage %d rows: %q", updated, count, fresh)
		}
		before = after
	}
	must(x.Update(updated, child, before, nil, composites))
	if len(updated) > 0 {
		t.Errorf("a delete leaves %q", updated)
	}
}

func TestExplodingIndexes(t *testing.T) {
	square := func(n, width int) *entity.Stored {
		var values []any
		for i := range n {
			values = append(values, strings.Repeat("x", width)+string(rune('0'+i)))
		}
		return storedProps(qt.Props{"a": values, "b": values, "e.x": 1})
	}
	if _, err := CompositeBytes(child, square(140, 0).Properties, composites); err != nil {
		t.Errorf("19,883 entries give %v", err)
	}
	for want, s := range map[string]*entity.Stored{"Too many indexed properties": square(9000, 0), "too large": square(40, 1000)} {
		if _, err := CompositeBytes(child, s.Properties, composites); !dberr.Is(err, dberr.Invalid) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
		var x Writer
		all, small := rows{}, square(2, 0)
		must(x.Update(all, child, nil, small, composites))
		original := maps.Clone(all)
		if n := must(x.Update(all, child, small, s, composites)); n > 2*9000+10 || !slices.Equal(x.Exploded(), []uint64{1}) {
			t.Errorf("%d rows changed, and %v exploded", n, x.Exploded())
		}
		must(x.Update(all, child, s, small, composites))
		if !maps.Equal(all, original) || len(x.Exploded()) > 0 {
			t.Errorf("the rows did not recover")
		}
	}
}

func TestMalformedPropertiesStageNothing(t *testing.T) {
	whole, all := storedProps(qt.Props{"a": "text"}).Properties, rows{}
	if _, err := new(Writer).Update(all, child, nil, &entity.Stored{Properties: whole[:len(whole)-1]}, nil); err == nil || len(all) > 0 {
		t.Errorf("got %v and %q", err, all)
	}
}

func TestYAMLKeepsOddNames(t *testing.T) {
	for _, name := range []string{"plain.name", "yes", "Null", "1", "a: b", "a\n- kind: B", "#", `"`, "\x00\x7f\u0085\u2028é"} {
		var entries []struct {
			Kind       any
			Properties []struct{ Name any }
		}
		text := Definition{Kind: name, Properties: []Property{{Name: name}}}.YAML()
		if err := yaml.Unmarshal([]byte(text), &entries); err != nil || len(entries) != 1 || entries[0].Kind != name || entries[0].Properties[0].Name != name {
			t.Errorf("%s reads as %v, %v", text, entries, err)
		}
	}
}

func typicalWrite() func() {
	var x Writer
	s := storedProps(qt.Props{"a": 1, "b": "text", "c": 2.5, "d": qt.Key("p", "K", 1), "body": qt.Unindexed(make([]byte, 200))})
	return func() { must(x.Update(discard{}, child, nil, s, composites)) }
}

func TestUpdateDoesNotAllocate(t *testing.T) {
	if n := testing.AllocsPerRun(100, typicalWrite()); n > 0 {
		t.Errorf("%v allocations", n)
	}
}

func BenchmarkUpdate(b *testing.B) {
	write := typicalWrite()
	for b.Loop() {
		write()
	}
}
