package entity

import (
	"bytes"
	"fmt"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"
	"google.golang.org/protobuf/proto"

	"github.com/kindred-db/kindred/internal/base/wire"
)

// The values of operation and flags are part of the log's format.
type operation uint8

const (
	opUpsert operation = iota
	opInsert
	opUpdate
	opDelete
)

func (o operation) String() string { return [...]string{"upsert", "insert", "update", "delete"}[o] }

type flags uint8

const (
	incomplete flags = 1 << iota
	allocated
	byVersion // base is a base_version
	byTime    // base is an update_time
	failOnConflict
	chained

	conditional = byVersion | byTime
)

// Mutation is a validated change to one entity.
type Mutation struct {
	Key Key

	op         operation
	flags      flags
	base       int64
	properties []byte
	// edits is the wire form of a pb.Mutation with only a mask and transforms. It is empty for a plain write.
	edits []byte
	// These come from validation, and are not in the log.
	indexed        indexedValues
	compositeBytes int
}

// NewUpsert returns a write that is not validated. With a base version, zero
// meaning absent, any other stored version makes its Effect a conflict.
func NewUpsert(key Key, properties []byte, baseVersion *int64) Mutation {
	m := Mutation{Key: key, op: opUpsert, properties: properties}
	if baseVersion != nil {
		m.flags, m.base = byTime, *baseVersion
	}
	return m
}

// NewDelete returns a delete that is not validated, and whose Effect is a conflict unless the entity is at a version.
func NewDelete(key Key, baseVersion int64) Mutation {
	return Mutation{Key: key, op: opDelete, flags: byTime, base: baseVersion}
}

// Incomplete reports whether the key still needs an ID.
func (m Mutation) Incomplete() bool { return m.flags&incomplete != 0 }

// IncompleteRoot reports whether the ID will also name a new entity group.
func (m Mutation) IncompleteRoot() bool { return m.Incomplete() && m.Key.Root() == m.Key }

// Allocated reports whether the key's ID came from WithID.
func (m Mutation) Allocated() bool { return m.flags&allocated != 0 }

// WithID returns m with id in place of the missing ID, or of the one that an earlier call gave.
func (m Mutation) WithID(id int64) Mutation {
	if m.Allocated() {
		// Key.WithID drops the last byte, so keep one byte of the old ID.
		m.Key = m.Key[:len(m.Key)-len(AppendInt(make([]byte, 0, 9), m.Key.ID()))+1]
	}
	m.Key, m.flags = m.Key.WithID(id), m.flags&^incomplete|allocated
	return m
}

// Chained reports whether m shares its base version with an earlier mutation of
// the same key in its commit. Apply checks only the first of them, so if that one
// conflicts the caller must skip m and report the same conflict.
func (m Mutation) Chained() bool { return m.flags&chained != 0 }

// Deletes reports whether m is a delete.
func (m Mutation) Deletes() bool { return m.op == opDelete }

// Properties returns the properties that were sent, before any mask or transform.
func (m Mutation) Properties() []byte { return m.properties }

// Size is about what m takes in a log entry.
func (m Mutation) Size() int {
	const overhead = 16
	return len(m.Key) + len(m.properties) + len(m.edits) + overhead
}

// IndexBytes is the size of the index entries of the properties that were sent. Each repeats the key.
func (m Mutation) IndexBytes() int {
	return (1+m.indexed.count)*(len(m.Key)+IndexEntryOverhead) + m.indexed.bytes + m.compositeBytes
}

// SetCompositeBytes tells IndexBytes what the declared indexes add.
func (m *Mutation) SetCompositeBytes(size int) { m.compositeBytes = size }

// Append appends m to a log entry.
func (m Mutation) Append(b []byte) []byte {
	b = wire.AppendBytes(b, m.Key)
	b = wire.AppendUint(b, m.op)
	b = wire.AppendUint(b, m.flags)
	b = wire.AppendUint(b, m.base)
	b = wire.AppendBytes(b, m.properties)
	b = wire.AppendBytes(b, m.edits)
	return b
}

// ReadMutation reads what Append wrote. The result points into r's input.
func ReadMutation(r *wire.Reader) Mutation {
	m := Mutation{
		Key:        Key(r.Text()),
		op:         operation(r.Uint()),
		flags:      flags(r.Uint()),
		base:       r.Int(),
		properties: r.Bytes(),
		edits:      r.Bytes(),
	}
	if m.op > opDelete {
		r.Fail()
	}
	return m
}

// Effect is an entity as a mutation leaves it.
type Effect struct {
	Properties []byte
	Exists     bool
	// Changed is false if the entity stays as it was, version and all.
	Changed bool
	// Conflict means that the base version was not the stored one, so nothing was done.
	Conflict   bool
	Transforms []*pb.Value
}

// Apply works out what m does to old, which is nil for an absent entity.
// requestTime is in microseconds. The same arguments always give the same result.
func (m Mutation) Apply(old *Stored, requestTime int64) (Effect, error) {
	var before Stored
	if old != nil {
		before = *old
	}
	if m.flags&conditional != 0 && !m.Chained() && m.base != before.Version {
		return Effect{Properties: before.Properties, Exists: old != nil, Conflict: true}, m.conflict(old != nil, before.Version)
	}
	switch {
	case m.op == opDelete:
		return Effect{Changed: old != nil}, nil
	case old != nil && m.Allocated():
		return Effect{}, Refusal{reason: allocatedIDInUse, subject: string(m.Key)}
	case old != nil && m.op == opInsert:
		return Effect{}, Refusal{reason: alreadyExists, subject: string(m.Key)}
	case old == nil && m.op == opUpdate:
		return Effect{}, Refusal{reason: nothingToUpdate, subject: string(m.Key)}
	}
	effect := Effect{Properties: m.properties, Exists: true}
	if len(m.edits) > 0 {
		var err error
		if effect.Properties, effect.Transforms, err = m.edit(before.Properties, requestTime); err != nil {
			return Effect{}, err
		}
	}
	effect.Changed = old == nil || !bytes.Equal(effect.Properties, before.Properties)
	return effect, nil
}

// conflict returns the error, if any, for a base that is not the stored version.
func (m Mutation) conflict(exists bool, stored int64) error {
	switch {
	case m.flags&byVersion != 0 && exists && m.base > stored:
		return Refusal{reason: baseVersionAhead}
	case m.flags&failOnConflict != 0:
		return Refusal{reason: baseVersionDiffers, found: stored, wanted: m.base}
	}
	return nil
}

// edit applies the mask and then the transforms.
func (m Mutation) edit(old []byte, requestTime int64) (properties []byte, results []*pb.Value, err error) {
	var edits pb.Mutation
	if err := proto.Unmarshal(m.edits, &edits); err != nil {
		return nil, nil, fmt.Errorf("read the mask and transforms of %s: %w", m.Key, err)
	}
	mask, err := ParseMask(edits.PropertyMask)
	if err != nil {
		return nil, nil, err
	}
	e, err := DecodeProperties(m.properties)
	if err != nil {
		return nil, nil, err
	}
	if mask != nil {
		sent := e
		if e, err = DecodeProperties(old); err != nil {
			return nil, nil, err
		}
		mask.copy(e, sent)
	}
	if results, err = applyTransforms(e, edits.PropertyTransforms, requestTime); err != nil {
		return nil, nil, err
	}
	properties, _, err = m.Key.Partition().encodeEntity(keySize(m.Key.Proto()), e.Properties)
	return properties, results, err
}
