package query

import (
	"context"
	"fmt"
	"hash/crc32"
	"strings"
	"testing"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/kindred-db/kindred/internal/kv"
	"github.com/kindred-db/kindred/internal/model/entity"
	"github.com/kindred-db/kindred/internal/model/index"
	qt "github.com/kindred-db/kindred/internal/testkit/querymodel"
)

const project = "p"

var partition = entity.Partition{Project: project}

func must[T any](v T, err error) T {
	check(err)
	return v
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

// store applies writes as a replica does.
type store struct {
	kv.Engine
	composites []index.Definition
	writer     index.Writer
}

func newStore(composites []index.Definition, entities ...*pb.Entity) *store {
	s := &store{Engine: kv.NewMemory(), composites: composites}
	s.put(entities...)
	return s
}

// put writes entities with different keys.
func (s *store) put(entities ...*pb.Entity) {
	batch := s.NewBatch()
	for _, e := range entities {
		m := must(partition.Mutations([]*pb.Mutation{{Operation: &pb.Mutation_Upsert{Upsert: e}}}, false))[0]
		stored := &entity.Stored{Version: 1, Created: 1, Properties: m.Properties()}
		must(s.writer.Update(batch, m.Key, s.get(m.Key), stored, s.composites))
		batch.Set(kv.Entities.Key(string(m.Key)), stored.Append(nil))
	}
	check(batch.Commit())
}

func (s *store) get(key entity.Key) *entity.Stored {
	row, found, err := s.Get(kv.Entities.Key(string(key)))
	check(err)
	if !found {
		return nil
	}
	return new(must(entity.DecodeStored(row)))
}

func (s *store) remove(k *pb.Key) {
	key, batch := entity.EncodeKey(k), s.NewBatch()
	must(s.writer.Update(batch, key, s.get(key), nil, s.composites))
	batch.Delete(kv.Entities.Key(string(key)))
	check(batch.Commit())
}

func (s *store) source() Source { return Source{Reader: s, Composites: s.composites} }

func (s *store) run(q *pb.Query) (*pb.QueryResultBatch, Stats) {
	batch, stats, err := must(Compile(partition, q, nil)).Run(context.Background(), s.source())
	check(err)
	check(entity.Expand(batch.EntityResults...))
	return batch, stats
}

// askParts answers from sources that share out the entity groups.
func askParts(sources []Source, runPart func(context.Context, Source, []byte) ([]byte, error)) Ask {
	return func(ctx context.Context, parts []int, request []byte) (replies [][]byte, err error) {
		for _, part := range parts {
			src := sources[part]
			src.Keep = func(root entity.Key) bool { return int(crc32.ChecksumIEEE([]byte(root)))%len(sources) == part }
			reply, err := runPart(ctx, src, request)
			if err != nil {
				return nil, err
			}
			replies = append(replies, reply)
		}
		return replies, nil
	}
}

// define makes an index from text such as "Kind ancestor a -b".
func define(id uint64, text string) index.Definition {
	words := strings.Fields(text)
	d := index.Definition{ID: id, Kind: words[0]}
	for _, word := range words[1:] {
		if word == "ancestor" {
			d.Ancestor = true
			continue
		}
		name, descending := strings.CutPrefix(word, "-")
		d.Properties = append(d.Properties, index.Property{Name: name, Descending: descending})
	}
	return d
}

func defineAll(texts ...string) (definitions []index.Definition) {
	for i, text := range texts {
		definitions = append(definitions, define(uint64(i+1), text))
	}
	return definitions
}

func key(path ...any) *pb.Key { return qt.Key(project, path...) }

func limit(q *pb.Query, n int32) *pb.Query {
	q.Limit = wrapperspb.Int32(n)
	return q
}

// numbered returns entities of kind A with the IDs from 1 to n.
func numbered(n int, properties func(id int) qt.Props) (entities []*pb.Entity) {
	for id := 1; id <= n; id++ {
		entities = append(entities, qt.Entity(key("A", id), properties(id)))
	}
	return entities
}

func wantIDs(t *testing.T, batch *pb.QueryResultBatch, want ...int64) {
	t.Helper()
	var got []int64
	for _, r := range batch.EntityResults {
		got = append(got, entity.EncodeKey(r.Entity.Key).ID())
	}
	if fmt.Sprint(got) != fmt.Sprint(want) {
		t.Errorf("got IDs %v, want %v", got, want)
	}
}
