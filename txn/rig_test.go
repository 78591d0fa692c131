package txn_test

import (
	"context"
	"testing"
	"time"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/base/sched"
	"github.com/kindred-db/kindred/internal/model/entity"
	"github.com/kindred-db/kindred/internal/testkit/sim"
	"github.com/kindred-db/kindred/internal/testkit/trial"
	"github.com/kindred-db/kindred/placement"
	"github.com/kindred-db/kindred/replica"
	"github.com/kindred-db/kindred/txn"
)

var (
	classic   = placement.Settings{}
	firestore = placement.Settings{Mode: placement.Firestore}
	project   = entity.Partition{Project: "p"}
)

// rig is three simulated nodes, whose parts a test calls directly.
type rig struct {
	*trial.Cluster
	t      *testing.T
	ctx    context.Context
	writes int64
}

func simulate(t *testing.T, settings placement.Settings, story func(*rig)) {
	t.Helper()
	w := sim.NewWorld(1)
	if err := w.Run(10*time.Hour, func(*sim.Process) error {
		r := &rig{trial.NewCluster(w, trial.Shape{Nodes: 3, Settings: settings}), t, context.Background(), 0}
		r.ok(r.Heal())
		story(r)
		return nil
	}); err != nil {
		t.Fatal(err)
	}
}

func (r *rig) at(i int) *txn.Coordinator { return r.Machines[i].Node.Coordinator }

// ok ends the world if there is an error, and then does not return.
func (r *rig) ok(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Error(err)
		r.World.Fail(err)
		r.World.Sleep(sched.Forever)
	}
}

func (r *rig) fails(err error, want dberr.Kind) {
	r.t.Helper()
	if !dberr.Is(err, want) {
		r.t.Errorf("got %v, want an error of kind %v", err, want)
	}
}

func errOf[T any](_ T, err error) error { return err }

// root returns the key of a group. With zero it has no ID.
func root(id int64) *pb.Key {
	last := &pb.Key_PathElement{Kind: "K"}
	if id != 0 {
		last.IdType = &pb.Key_PathElement_Id{Id: id}
	}
	return &pb.Key{Path: []*pb.Key_PathElement{last}}
}

func key(id int64) entity.Key { return project.Key(root(id).Path...) }

func upsert(id int64) *pb.Mutation {
	return &pb.Mutation{Operation: &pb.Mutation_Upsert{Upsert: &pb.Entity{Key: root(id)}}}
}

func insert(id int64) *pb.Mutation {
	return &pb.Mutation{Operation: &pb.Mutation_Insert{Insert: &pb.Entity{Key: root(id)}}}
}

func (r *rig) mutations(sent ...*pb.Mutation) []entity.Mutation {
	r.t.Helper()
	// A write that changes nothing would keep the old version.
	r.writes++
	for _, m := range sent {
		if e := m.GetUpsert(); e != nil {
			e.Properties = map[string]*pb.Value{"n": {ValueType: &pb.Value_IntegerValue{IntegerValue: r.writes}}}
		}
	}
	mutations, err := project.Mutations(sent, true)
	r.ok(err)
	return mutations
}

// put writes an entity, and returns its version.
func (r *rig) put(via int, id int64) int64 {
	r.t.Helper()
	out, err := r.at(via).Committer.CommitNonTransactional(r.ctx, r.mutations(upsert(id)))
	r.ok(err)
	return out.Mutations[0].Version
}

func versionInto(version *int64, k entity.Key) func(*replica.View) error {
	return func(view *replica.View) error {
		group, err := view.Group(k)
		if err != nil {
			return err
		}
		stored, err := group.Get(k)
		if stored != nil {
			*version = stored.Version
		}
		return err
	}
}

// version is zero for an entity that does not exist.
func (r *rig) version(via int, how txn.Consistency, id int64) (version int64) {
	r.t.Helper()
	r.ok(r.at(via).Reader.Read(r.ctx, how, []entity.Key{key(id)}, versionInto(&version, key(id))))
	return version
}

func (r *rig) expect(via int, want int64, ids ...int64) {
	r.t.Helper()
	for _, id := range ids {
		if got := r.version(via, txn.Consistency{}, id); got != want {
			r.t.Errorf("entity %d has version %d, want %d", id, got, want)
		}
	}
}

// begin opens a transaction at node 0 that has read some entities.
func (r *rig) begin(ids ...int64) *txn.Transaction {
	r.t.Helper()
	t, err := r.at(0).Transactions.Begin(r.ctx, txn.Options{Project: project.Project})
	r.ok(err)
	for _, id := range ids {
		how, err := r.at(0).Transactions.ReadIn(r.ctx, t, []entity.Key{key(id)})
		r.ok(err)
		r.ok(t.SawEntities([]replica.Read{{Key: key(id), Version: r.version(0, how, id)}}))
	}
	return t
}

func (r *rig) commit(via int, t *txn.Transaction, sent ...*pb.Mutation) (txn.Outcome, error) {
	return r.at(via).Transactions.Commit(r.ctx, t.Handle, r.mutations(sent...))
}
