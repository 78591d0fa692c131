package entity

import (
	pb "cloud.google.com/go/datastore/apiv1/datastorepb"
	"google.golang.org/protobuf/proto"

	"github.com/kindred-db/kindred/internal/base/dberr"
)

// Mutations validates the mutations of one commit in p's database. It changes
// their values in place: timestamps are rounded, and keys get their project.
func (p Partition) Mutations(ms []*pb.Mutation, transactional bool) ([]Mutation, error) {
	checked := make([]Mutation, len(ms))
	latest := map[Key]int{}
	transforms := map[Key]int{}
	for i, sent := range ms {
		m, err := p.mutation(sent)
		if err != nil {
			return nil, err
		}
		count := countTransforms(sent.GetPropertyTransforms())
		if !m.Incomplete() && len(ms) > 1 {
			if j, seen := latest[m.Key]; seen {
				if err := m.follow(checked[j], transactional); err != nil {
					return nil, err
				}
			}
			latest[m.Key] = i
			if count > 0 {
				count += transforms[m.Key]
				transforms[m.Key] = count
			}
		}
		if count > maxTransforms {
			return nil, dberr.Invalidf("A commit may apply at most %d transforms to one entity, each array element counting as one.", maxTransforms)
		}
		checked[i] = m
	}
	return checked, nil
}

// follow checks that m may come after an earlier mutation of the same key, and chains it to that one.
func (m *Mutation) follow(earlier Mutation, transactional bool) error {
	switch {
	case !transactional:
		return dberr.Invalidf("A non-transactional commit may not contain multiple mutations affecting the same entity.")
	case m.op == opInsert && earlier.op != opDelete, m.op == opUpdate && earlier.op == opDelete:
		return dberr.Invalidf("Cannot %s then %s an entity in the same request.", earlier.op, m.op)
	case m.flags&conditional != earlier.flags&conditional || m.base != earlier.base:
		return dberr.Invalidf("Mutations of the same entity must all have the same base version: %s", m.Key)
	case m.flags&conditional != 0:
		m.flags |= chained
	}
	return nil
}

func (p Partition) mutation(sent *pb.Mutation) (m Mutation, err error) {
	var e *pb.Entity
	rules := mayBeComplete
	switch op := sent.GetOperation().(type) {
	case *pb.Mutation_Upsert:
		m.op, e, rules = opUpsert, op.Upsert, rules|mayBeIncomplete
	case *pb.Mutation_Insert:
		m.op, e, rules = opInsert, op.Insert, rules|mayBeIncomplete
	case *pb.Mutation_Update:
		m.op, e = opUpdate, op.Update
	case *pb.Mutation_Delete:
		m.op = opDelete
	default:
		return m, dberr.Invalidf("A mutation must be an insert, an update, an upsert or a delete.")
	}
	key := sent.GetDelete()
	if m.op != opDelete {
		key = e.GetKey()
	}
	if m.Key, err = p.checkedKey(key, rules); err != nil {
		return m, err
	}
	if key.Path[len(key.Path)-1].GetIdType() == nil {
		m.flags |= incomplete
	}
	if err := m.setCondition(sent); err != nil {
		return m, err
	}
	if m.op == opDelete {
		if len(sent.PropertyTransforms) > 0 {
			return m, dberr.Invalidf("A delete cannot have property transforms.")
		}
		return m, nil
	}
	if m.properties, m.indexed, err = p.encodeSent(e); err != nil {
		return m, err
	}
	m.edits, err = p.encodeEdits(sent, e)
	return m, err
}

func (m *Mutation) setCondition(sent *pb.Mutation) error {
	switch detection := sent.ConflictDetectionStrategy.(type) {
	case nil:
		if sent.ConflictResolutionStrategy != pb.Mutation_STRATEGY_UNSPECIFIED {
			return dberr.Invalidf("A conflict resolution strategy needs a base version or an update time.")
		}
		return nil
	case *pb.Mutation_BaseVersion:
		m.flags, m.base = m.flags|byVersion, detection.BaseVersion
	case *pb.Mutation_UpdateTime:
		if !detection.UpdateTime.IsValid() {
			return dberr.Invalidf("The update time is not a time in the years 1 to 9999.")
		}
		m.flags, m.base = m.flags|byTime, Micros(detection.UpdateTime)
	}
	switch sent.ConflictResolutionStrategy {
	case pb.Mutation_STRATEGY_UNSPECIFIED, pb.Mutation_SERVER_VALUE:
	case pb.Mutation_FAIL:
		m.flags |= failOnConflict
	default:
		return dberr.Invalidf("Unknown conflict resolution strategy %d.", sent.ConflictResolutionStrategy)
	}
	switch {
	case m.Incomplete():
		return dberr.Invalidf("Conflict detection needs a complete key.")
	case m.base < 0:
		return dberr.Invalidf("Invalid base version, it is negative")
	case m.op == opInsert && m.base > 0:
		return dberr.Invalidf("Cannot insert an entity with a base version greater than zero")
	case m.op == opUpdate && m.base == 0:
		return dberr.Invalidf("Cannot update an entity with a base version set to zero")
	}
	return nil
}

func (p Partition) encodeEdits(sent *pb.Mutation, e *pb.Entity) ([]byte, error) {
	if sent.PropertyMask == nil && len(sent.PropertyTransforms) == 0 {
		return nil, nil
	}
	mask, err := ParseMask(sent.PropertyMask)
	if err != nil {
		return nil, err
	}
	if mask != nil && mask.entersArray(e) {
		return nil, dberr.Invalidf("A property mask cannot reach inside an array value.")
	}
	for _, t := range sent.PropertyTransforms {
		if err := p.checkTransform(t); err != nil {
			return nil, err
		}
	}
	edits, err := proto.MarshalOptions{Deterministic: true}.Marshal(&pb.Mutation{PropertyMask: sent.PropertyMask, PropertyTransforms: sent.PropertyTransforms})
	if err != nil {
		return nil, dberr.Invalidf("The transforms cannot be encoded: %v", err)
	}
	return edits, nil
}
