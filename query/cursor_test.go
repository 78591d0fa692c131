package query

import (
	"encoding/binary"
	"encoding/hex"
	"hash/crc32"
	"slices"
	"strings"
	"testing"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"
	"google.golang.org/protobuf/proto"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/model/entity"
	"github.com/kindred-db/kindred/internal/model/index"
	qt "github.com/kindred-db/kindred/internal/testkit/querymodel"
)

func pairs() *store {
	return newStore(nil, numbered(6, func(id int) qt.Props { return qt.Props{"a": (id + 1) / 2} })...)
}

func TestCursorOutlivesItsRowAndTurnsRound(t *testing.T) {
	s := pairs()
	first, _ := s.run(limit(qt.Select("A", nil, "a", "__key__"), 3))
	from := func(orders ...string) *pb.QueryResultBatch {
		q := qt.Select("A", nil, orders...)
		q.StartCursor = first.EndCursor
		batch, _ := s.run(q)
		return batch
	}
	wantIDs(t, from("-a", "-__key__"), 3, 2, 1)
	s.remove(key("A", 3))
	wantIDs(t, from("a"), 4, 5, 6)
	wantIDs(t, from("-a", "-__key__"), 2, 1)

	for _, orders := range [][]string{{"-a"}, {"b"}, {}, {"a", "b"}} {
		q := qt.Select("A", nil, orders...)
		q.EndCursor = first.EndCursor
		if _, err := Compile(partition, q, nil); !dberr.Is(err, dberr.Invalid) || !strings.Contains(err.Error(), "cursor does not match query") {
			t.Errorf("order %v gives %v", orders, err)
		}
	}
}

func TestEmptyBatchHasAUsableCursor(t *testing.T) {
	q := qt.Select("A", nil, "-a")
	empty, _ := newStore(nil).run(q)
	q.StartCursor = empty.EndCursor
	batch, _ := pairs().run(q)
	wantIDs(t, batch, 5, 6, 3, 4, 1, 2)
}

// Applications keep cursors for days, so an upgrade must still read this one.
func TestStoredCursorStillReads(t *testing.T) {
	q := qt.Select("A", nil, "-a")
	q.StartCursor = must(hex.DecodeString("01181dbc1801e5fd41001a030001ba661d5c"))
	batch, _ := pairs().run(q)
	wantIDs(t, batch, 4, 1, 2)
}

func TestEveryFlippedBitIsRefused(t *testing.T) {
	q := qt.Select("A", nil, "-a")
	batch, _ := pairs().run(q)
	for bit := range 8 * len(batch.EndCursor) {
		q.StartCursor = slices.Clone(batch.EndCursor)
		q.StartCursor[bit/8] ^= 1 << (bit % 8)
		if _, err := Compile(partition, q, nil); !dberr.Is(err, dberr.Invalid) {
			t.Fatalf("bit %d gives %v", bit, err)
		}
	}
}

// FuzzCursor gives any bytes a good checksum. They must be refused, or cut the results at one place.
func FuzzCursor(f *testing.F) {
	g := qt.NewGenerator(project, 1)
	s, entities := newStore(defineAll("A a -b")), g.Entities(40)
	s.put(entities...)
	queries := []*pb.Query{
		qt.Select("", nil),
		qt.Select("__property__", nil),
		qt.Select("A", qt.Where("__key__", "under", key("A", 1)), "-__key__"),
		qt.Select("A", qt.Where("a", "<", "s"), "-a"),
		qt.Select("A", qt.Where("a", "in", upTo(3)), "a", "b"),
		qt.Project(qt.Select("A", nil, "-a", "b"), "c"),
		qt.Distinct(qt.Select("A", nil, "-a", "b"), "a"),
		qt.Project(qt.Select("A", nil), "b", "a"),
	}
	for i, q := range queries {
		batch, _ := s.run(FollowIndex(partition, q, s.composites))
		for _, r := range batch.EntityResults[:min(4, len(batch.EntityResults))] {
			f.Add(uint8(i), r.Cursor[:len(r.Cursor)-crc32.Size])
		}
	}
	f.Fuzz(func(t *testing.T, which uint8, body []byte) {
		sent := proto.CloneOf(queries[int(which)%len(queries)])
		cursor := binary.BigEndian.AppendUint32(slices.Clone(body), crc32.Checksum(body, castagnoli))
		var got []*pb.Entity
		var columns []index.Property
		for _, ends := range [][2][]byte{{nil, cursor}, {cursor, nil}} {
			sent.StartCursor, sent.EndCursor = ends[0], ends[1]
			q, err := Compile(partition, sent, nil)
			if dberr.Is(err, dberr.Invalid) {
				return
			}
			columns = q.columns
			batch, _, err := q.Run(t.Context(), s.source())
			check(err)
			check(entity.Expand(batch.EntityResults...))
			for _, r := range batch.EntityResults {
				got = append(got, r.Entity)
			}
		}
		if want := qt.Evaluate(entities, spelledOut(sent, columns)); !slices.EqualFunc(got, want, func(a, b *pb.Entity) bool { return proto.Equal(a, b) }) {
			t.Errorf("the two sides of the cursor have %d results, which are not the query's %d", len(got), len(want))
		}
	})
}
