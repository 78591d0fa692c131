package feed

import (
	"encoding/json"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/model/entity"
	"github.com/kindred-db/kindred/internal/testkit/codectest"
	qt "github.com/kindred-db/kindred/internal/testkit/querymodel"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func keyOf(id int) entity.Key { return entity.EncodeKey(qt.Key("p", "K", id)) }

func FuzzPosition(f *testing.F) {
	codectest.Wire[Position]().Fuzz(f, map[string]Position{
		"ac02 01ff 00 07 08": {Point: EndOf(300), Cluster: 7, Catalog: 8},
		"05 016b 01 07 08":   {Point: Point{5, "k"}, Initial: true, Cluster: 7, Catalog: 8},
	})
}

func FuzzPage(f *testing.F) {
	codectest.Wire[Page]().Fuzz(f, map[string]Page{
		"09 01ff 02  05 016b 00 01 05 04 0170  06 016c 01 03 02 00 00": {Through: EndOf(9), Changes: []Change{
			{Point: Point{5, "k"}, New: &entity.Stored{Version: 5, Created: 4, Properties: []byte("p")}},
			{Point: Point{6, "l"}, Old: &entity.Stored{Version: 3, Created: 2}},
		}},
	})
}

func FuzzFilter(f *testing.F) {
	codectest.Wire[Filter]().Fuzz(f, map[string]Filter{
		"0170 01 00 00 02 014b 014c": {Project: "p", Databases: []string{""}, Kinds: []string{"K", "L"}},
	})
}

func TestMangledPositionIsNeverTakenForAnother(t *testing.T) {
	want := Position{Point: EndOf(1893456000000000), Cluster: 7, Catalog: 8}
	// Consumers store this form, so it must never change.
	const text = "AYDAnKLpwq4DAf8ABwhfM0Aa"
	if got, err := ParsePosition(text); want.String() != text || got != want || err != nil {
		t.Fatalf("%+v is written %s, and %s is read as %+v, %v", want, want, text, got, err)
	}
	for i := range text {
		for _, mangled := range []string{text[:i], text[:i] + text[i+1:], text[:i] + "-" + text[i+1:]} {
			if got, err := ParsePosition(mangled); got != want && !dberr.Is(err, dberr.Invalid) {
				t.Errorf("%s is read as %+v, %v", mangled, got, err)
			}
		}
	}
}

func TestLineInJSON(t *testing.T) {
	properties := must(entity.EncodeProperties(qt.Entity(nil, qt.Props{"s": "a\n\"b"}).GetProperties()))
	const at = 1893456000000010
	line := Line{Position{Point: Point{at, keyOf(2)}, Cluster: 1}, []Change{
		{Point{at, keyOf(1)}, &entity.Stored{Version: at - 1, Created: at - 2}, &entity.Stored{Version: at, Created: at - 2, Properties: properties}},
		{Point{at, keyOf(2)}, nil, &entity.Stored{Version: at, Created: at, Properties: properties}},
	}}
	text := must(new(Encoder).Append(nil, line))
	want := strings.NewReplacer(
		"KEY1", `"key": {"partitionId": {"projectId": "p"}, "path": [{"kind": "K", "id": "1"}]}`,
		"KEY2", `"key": {"partitionId": {"projectId": "p"}, "path": [{"kind": "K", "id": "2"}]}`,
		"PROPERTIES", `"properties": {"s": {"stringValue": "a\n\"b"}}`, "SECOND", "2030-01-01T00:00:00", "POSITION", line.String(),
	).Replace(`{"time": "SECOND.000010Z", "position": "POSITION", "more": true, "changes": [
		{KEY1, "old": {KEY1}, "oldCreateTime": "SECOND.000008Z", "oldUpdateTime": "SECOND.000009Z", "new": {KEY1, PROPERTIES}, "createTime": "SECOND.000008Z"},
		{KEY2, "new": {KEY2, PROPERTIES}}]}`)
	parse := func(text []byte) (object map[string]any) {
		if err := json.Unmarshal(text, &object); err != nil {
			t.Fatalf("%s: %v", text, err)
		}
		return object
	}
	if !reflect.DeepEqual(parse(text), parse([]byte(want))) || strings.Index(string(text), "\n") != len(text)-1 {
		t.Errorf("the line is\n%swant\n%s", text, want)
	}
	if again := must(new(Encoder).Append(nil, must(DecodeLine(text)))); string(again) != string(text) {
		t.Errorf("decoded and encoded again, the line is\n%swant\n%s", again, text)
	}
}

// Changes are dealt to some nodes, which each list a few at a time. Lines must not depend on how.
func TestLinesHaveWholeTimesHoweverPagesFall(t *testing.T) {
	for seed := range uint64(200) {
		r := rand.New(rand.NewPCG(seed, 0))
		nodes, end := make([][]Point, 1+r.IntN(3)), EndOf(9)
		var all []Point
		for _, n := range r.Perm(64)[:r.IntN(40)] {
			p, i := Point{hlc.Timestamp(1 + n/8), keyOf(1 + n%8)}, r.IntN(len(nodes))
			all, nodes[i] = append(all, p), append(nodes[i], p, p)
		}
		slices.SortFunc(all, Point.Compare)

		framer := Framer{Limit: []int{1, 200, 1 << 20}[seed%3]}
		var lines []Line
		for after := EndOf(0); after != end; {
			var pages []Page
			for _, points := range nodes {
				lister := NewLister(after, end, 1+r.IntN(400))
				for _, p := range points {
					lister.Add(p)
				}
				pages = append(pages, lister.Page())
			}
			page := Merge(pages)
			after, lines = page.Through, append(lines, framer.Frame(page, Position{})...)
		}

		rest := all
		for _, line := range lines {
			for _, c := range line.Changes {
				if len(rest) == 0 || c.Point != rest[0] || c.At != line.At {
					t.Fatalf("seed %d: the line of time %d has %v, where %v are left", seed, line.At, c.Point, rest)
				}
				rest = rest[1:]
			}
			more := len(rest) > 0 && rest[0].At == line.At
			if line.More() != more || (more && framer.Limit == 1<<20) || (len(rest) > 0 && rest[0].Compare(line.Point) <= 0) {
				t.Fatalf("seed %d: a line ends at %v, where %v are left", seed, line.Point, rest)
			}
		}
		if len(rest) > 0 || lines[len(lines)-1].Point != end {
			t.Fatalf("seed %d: the lines end at %v, and leave %v", seed, lines[len(lines)-1].Point, rest)
		}
	}
}

func TestRequests(t *testing.T) {
	want := Request{Filter{"p", []string{"", "other"}, []string{""}, []string{"a&b", "é"}}, "2030-01-01T09:00:00+09:00", true}
	if got, err := ParseRequest("p", want.Query()); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("%s is read as %+v, %v", want.Query(), got, err)
	}
	for query, cause := range map[string]string{
		"kinds=K":                             `"kinds"`,
		"kind=":                               "kind",
		"since=":                              "may not be empty",
		"since=a&since=b":                     "one value",
		"since=yesterday":                     `"yesterday"`,
		"initial=yes":                         `"yes"`,
		"namespace=a%20b":                     "namespace",
		"kind=%zz":                            "parameters",
		strings.Repeat("kind=K&", maxNames+1): "at most 100",
	} {
		if _, err := ParseRequest("p", query); !dberr.Is(err, dberr.Invalid) || !strings.Contains(err.Error(), cause) {
			t.Errorf("%.30s gives %v, want an error with %s", query, err, cause)
		}
	}
}
