package replica

import (
	"bytes"
	"fmt"
	"testing"
	"time"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"

	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/base/sched"
	"github.com/kindred-db/kindred/internal/base/wire"
	"github.com/kindred-db/kindred/internal/kv"
	"github.com/kindred-db/kindred/internal/model/entity"
	qt "github.com/kindred-db/kindred/internal/testkit/querymodel"
	"github.com/kindred-db/kindred/raftgroup"
)

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func seconds(n int) hlc.Timestamp { return hlc.Timestamp(0).Add(time.Duration(n) * time.Second) }

// stoppedTime leaves a replica's clock to the stamps that it observes.
type stoppedTime struct{ sched.Real }

func (stoppedTime) Wall() time.Time    { return time.UnixMicro(0) }
func (stoppedTime) Now() time.Duration { return 0 }

// copyingEngine returns copies, as a store on disk does.
type copyingEngine struct{ kv.Engine }

func (e copyingEngine) Get(key []byte) ([]byte, bool, error) {
	value, found, err := e.Engine.Get(key)
	return bytes.Clone(value), found, err
}

// store is a replica, and the little of a Raft host that it needs: records, batches and stamps.
type store struct {
	*Replica
	// stamp is that of the last entry.
	stamp hlc.Timestamp
	// applied, if set, is told of each entry.
	applied func(recordedEntry)
}

func newStore() *store {
	s := new(store)
	s.open(copyingEngine{kv.NewMemory()})
	return s
}

func (s *store) open(engine kv.Engine) {
	clock := hlc.New(stoppedTime{})
	clock.Observe(s.stamp)
	s.Replica = must(Open(engine, stoppedTime{}, clock))
	s.DivideBy(make(raftgroup.Layout, 4))
	check(s.Start(nil))
}

func (s *store) restart() { s.open(s.engine) }

// batch makes what stage writes visible, as a round of the host does.
func (s *store) batch(stage func(w kv.Writer)) {
	batch := s.engine.NewBatch()
	stage(batch)
	s.Flushing(batch)
	check(batch.Commit())
	s.Flushed()
}

func (s *store) record(group entity.Key) raftgroup.Record {
	return must(raftgroup.ReadRecord(s.engine, raftgroup.ID(group)))
}

// putRecord writes a record of format 1, which every version reads.
func putRecord(w kv.Writer, group entity.Key, r raftgroup.Record) {
	var b []byte
	for _, field := range []uint64{r.Term, uint64(r.Vote), uint64(r.Lead), 0, r.Applied.Term, r.Applied.Index, r.Installing, uint64(r.HistoryFrom), 0} {
		b = wire.AppendUint(b, field)
	}
	w.Set(kv.Records.Key(string(group)), append(b, r.State...))
}

func (s *store) applyEntry(group entity.Key, stamp hlc.Timestamp, command []byte) (applied raftgroup.Applied) {
	s.stamp = stamp
	s.clock.Observe(stamp)
	s.batch(func(w kv.Writer) {
		record := s.record(group)
		applied = must(s.Apply(w, raftgroup.ID(group), record.State, stamp, command, true))
		record.State = applied.State
		record.Applied.Index++
		putRecord(w, group, record)
	})
	if s.applied != nil {
		s.applied(recordedEntry{stamp, command, applied.Result, applied.State})
	}
	return applied
}

// apply applies a command a second after the last.
func (s *store) apply(group entity.Key, c Command) Result {
	return must(DecodeResult(s.applyEntry(group, s.stamp+seconds(1), c.Encode()).Result))
}

// command returns a new commit of mutations in one group.
func (s *store) command(sent ...*pb.Mutation) (entity.Key, Command) {
	key := sent[0].GetDelete()
	if key == nil {
		key = sent[0].GetUpsert().GetKey()
	}
	mutations := must(entity.EncodeKey(key).Partition().Mutations(sent, true))
	id := CommitID{Expires: s.stamp + seconds(60), Nonce: uint64(s.stamp)}
	return mutations[0].Key.Root(), Command{Op: OpCommit, Owner: Owner{ID: id}, Mutations: mutations}
}

func (s *store) commit(sent ...*pb.Mutation) Result { return s.apply(s.command(sent...)) }

func (s *store) put(key *pb.Key, properties qt.Props) {
	if res := s.commit(upsertOf(qt.Entity(key, properties))); res.Status != Committed {
		panic(fmt.Sprintf("a put gave %+v", res))
	}
}

// lock prepares a write, and returns its lock.
func (s *store) lock(key *pb.Key) *Lock {
	group, c := s.command(upsertOf(qt.Entity(key, nil)))
	c.Op, c.PerEntity = OpPrepare, true
	s.apply(group, c)
	return s.locks.find(group, c.ID)
}

// install makes a group as it is in another store, as a Raft snapshot does, and counts the calls of Import.
func (s *store) install(from *store, group entity.Key, chunkBytes int) (calls int) {
	s.stamp = max(s.stamp, from.stamp)
	s.clock.Observe(s.stamp)
	id, record := raftgroup.ID(group), from.record(group)
	record.HistoryFrom = max(record.HistoryFrom, from.ExportsHistoryFrom(id))
	s.batch(func(w kv.Writer) { s.LacksHistory(w, id, record.HistoryFrom) })
	for chunk := (raftgroup.Chunk{}); calls == 0 || chunk.End != nil; {
		chunk = from.chunk(id, chunk.End, chunkBytes)
		var resume []byte
		for done := false; !done; done = resume == nil {
			s.batch(func(w kv.Writer) { resume = must(s.Import(w, s.engine, id, chunk.From(resume))) })
			calls++
		}
	}
	s.batch(func(w kv.Writer) { putRecord(w, group, record) })
	return calls
}

// chunk exports about limit bytes of a group from a key on.
func (s *store) chunk(group raftgroup.ID, start []byte, limit int) (c raftgroup.Chunk) {
	c.Start = start
	check(s.Export(s.engine, group, start, func(key, value []byte) bool {
		if limit <= 0 {
			c.End = append(c.End, key...)
			return false
		}
		c.Rows = append(c.Rows, raftgroup.Row{Key: append([]byte{}, key...), Value: append([]byte{}, value...)})
		limit -= len(key) + len(value)
		return true
	}))
	return c
}

func upsertOf(e *pb.Entity) *pb.Mutation {
	return &pb.Mutation{Operation: &pb.Mutation_Upsert{Upsert: e}}
}

func deleteOf(key *pb.Key) *pb.Mutation {
	return &pb.Mutation{Operation: &pb.Mutation_Delete{Delete: key}}
}

func incrementOf(e *pb.Entity) *pb.Mutation {
	m := upsertOf(e)
	m.PropertyMask = &pb.PropertyMask{}
	m.PropertyTransforms = []*pb.PropertyTransform{{Property: "n", TransformType: &pb.PropertyTransform_Increment{Increment: qt.Value(1)}}}
	return m
}

// keyIn returns the key of a numbered entity in a named group.
func keyIn(group string, id int) *pb.Key { return qt.Key("p", "G", group, "K", id) }

func rootOf(group string) entity.Key { return entity.EncodeKey(qt.Key("p", "G", group)) }

// rowsOf returns the rows of some spaces.
func rowsOf(from kv.Reader, spaces ...kv.Space) map[string]string {
	rows := map[string]string{}
	for _, space := range spaces {
		check(kv.Scan(from, space.Key(""), func(key, value []byte) error {
			rows[string(key)] = string(value)
			return nil
		}))
	}
	return rows
}

// entitiesAndIndexes are the spaces that a query reads.
var entitiesAndIndexes = []kv.Space{kv.Entities, kv.KindIndex, kv.PropertyIndex, kv.CompositeIndex}

func (s *store) wantSoundIndexes(t *testing.T) {
	t.Helper()
	if flaws := must(s.AuditIndexes(t.Context())).Flaws; len(flaws) > 0 {
		t.Errorf("the indexes have flaws: %q", flaws)
	}
}
