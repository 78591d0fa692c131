package txn

import (
	"context"
	"time"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"

	"github.com/kindred-db/kindred/internal/model/entity"
	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/raftgroup"
	"github.com/kindred-db/kindred/replica"
)

// Register is a value of the cluster's own, changed by compare-and-set. It is an
// entity in a project that no client can name, so it is an ordinary group too.
type Register struct {
	env
	reader   *Reader
	proposer *proposer
	onePhase *onePhase
	key      entity.Key
}

const registerProperty = "value"

// Register returns the register of that name.
func (s *Store) Register(name string) Register { return s.registerAt(RegisterKey(name)) }

func (s *Store) registerAt(key entity.Key) Register {
	return Register{env: s.env, reader: s.reader, proposer: s.proposer, onePhase: s.onePhase, key: key}
}

// RegisterKey returns the key of a register's entity, which is also its group.
func RegisterKey(name string) entity.Key {
	return entity.Partition{}.Key(&pb.Key_PathElement{Kind: "register", IdType: &pb.Key_PathElement_Name{Name: name}})
}

type registerValue struct {
	Value   []byte `json:"Value"`
	Version int64  `json:"Version"`
}

var loadCall = peer.Method[[]byte, registerValue]{Name: "register.load", Lane: peer.Calls}

func (s *Store) serveLoad(ctx context.Context, _ peer.NodeID, key []byte) (registerValue, error) {
	return s.registerAt(entity.Key(key)).read(ctx, Consistency{})
}

func (r Register) read(ctx context.Context, how Consistency) (v registerValue, err error) {
	err = r.reader.Read(ctx, how, []entity.Key{r.key}, func(view *replica.View) error {
		group, err := view.Group(r.key)
		if err != nil {
			return err
		}
		stored, err := group.Get(r.key)
		if err != nil || stored == nil {
			return err
		}
		e, err := entity.DecodeProperties(stored.Properties)
		v = registerValue{e.GetProperties()[registerProperty].GetBlobValue(), stored.Version}
		return err
	})
	return v, err
}

// Load returns the latest value and its version, or zeros if none was ever stored.
func (r Register) Load(ctx context.Context) (value []byte, version int64, err error) {
	v, err := AskHolders(r.reader, r.key, nil, func(node peer.NodeID) (registerValue, error) { return r.loadFrom(ctx, node) })
	return v.Value, v.Version, err
}

// loadFrom gives up on the first of several other nodes in time to ask the next. One whose disk hangs is
// still up, and it takes a change of the catalog to go on without it.
func (r Register) loadFrom(ctx context.Context, node peer.NodeID) (registerValue, error) {
	if holders := r.reader.Holders(r.key); node == r.endpoint.ID() || len(holders) < 2 || node != holders[0] {
		return loadCall.Call(ctx, r.endpoint, node, []byte(r.key))
	}
	hurried, cancel := r.sched.WithTimeout(ctx, time.Second+8*r.endpoint.RoundTrip())
	defer cancel()
	v, err := loadCall.Call(hurried, r.endpoint, node, []byte(r.key))
	if err != nil && hurried.Err() != nil && ctx.Err() == nil {
		err = raftgroup.ErrUnreachable
	}
	return v, err
}

// Peek returns what this node's replica has, if it has one.
func (r Register) Peek() (value []byte, version int64, err error) {
	v, err := r.read(context.Background(), Consistency{Eventual: true})
	return v.Value, v.Version, err
}

// Swap stores a value if the version is still the one given. It is free of the
// ceiling, and a short disk does not stop it, since it may be the cure.
func (r Register) Swap(ctx context.Context, version int64, value []byte) (swapped bool, err error) {
	properties, err := entity.EncodeProperties(map[string]*pb.Value{
		registerProperty: {ValueType: &pb.Value_BlobValue{BlobValue: value}, ExcludeFromIndexes: true},
	})
	if err != nil {
		return false, err
	}
	if err := r.awaitClock(ctx); err != nil {
		return false, err
	}
	m := r.proposer.newPlainCommit(ctx, []entity.Mutation{entity.NewUpsert(r.key, properties, &version)})
	m.settings.CommitRate, m.rules.Locks = 0, false
	m.divide(m.owner.Age)
	if err := r.onePhase.commit(ctx, m, nil); err != nil {
		return false, err
	}
	out, err := m.outcome(0)
	return err == nil && !out.Mutations[0].Conflict, err
}
