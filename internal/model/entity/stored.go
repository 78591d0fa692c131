package entity

import (
	"errors"
	"fmt"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/kindred-db/kindred/internal/base/protofield"
	"github.com/kindred-db/kindred/internal/base/wire"
)

// Stored is one version of an entity, less its key.
type Stored struct {
	// Version and Created are the times of the last and first write, in microseconds.
	Version, Created int64
	// Properties is the deterministic wire form of a pb.Entity with no key.
	Properties []byte
}

// Append appends the value of the entity's row.
func (s Stored) Append(b []byte) []byte {
	b = wire.AppendUint(b, s.Version)
	b = wire.AppendUint(b, s.Version-s.Created) // The age is shorter than a second time, and is mostly zero.
	return append(b, s.Properties...)
}

// DecodeStored reads what Append wrote. The result points into b.
func DecodeStored(b []byte) (Stored, error) {
	r := wire.NewReader(b)
	var s Stored
	s.Version = r.Int()
	s.Created = s.Version - r.Int()
	s.Properties = r.Rest()
	if err := r.Err(); err != nil {
		return Stored{}, fmt.Errorf("read stored entity: %w", err)
	}
	return s, nil
}

// Result returns the entity as a client gets it. With no mask the properties are
// not decoded: they ride as unknown fields, which marshal as they are. The result
// then points into s.Properties, and code that reads it must call Expand first.
func (s Stored) Result(key Key, mask *Mask) (*pb.EntityResult, error) {
	parts := new(struct {
		result           pb.EntityResult
		entity           pb.Entity
		created, updated timestamppb.Timestamp
	})
	setMicros(&parts.created, s.Created)
	setMicros(&parts.updated, s.Version)
	r := &parts.result
	r.Entity, r.Version, r.CreateTime, r.UpdateTime = &parts.entity, s.Version, &parts.created, &parts.updated
	r.Entity.Key = key.Proto()
	if mask == nil {
		r.Entity.ProtoReflect().SetUnknown(s.Properties[:len(s.Properties):len(s.Properties)])
		return r, nil
	}
	whole, err := DecodeProperties(s.Properties)
	if err != nil {
		return nil, err
	}
	mask.copy(r.Entity, whole)
	return r, nil
}

// Expand decodes, in place, the properties that Result left in wire form.
func Expand(results ...*pb.EntityResult) error {
	for _, r := range results {
		if r.GetEntity() == nil {
			continue
		}
		raw := r.Entity.ProtoReflect().GetUnknown()
		r.Entity.ProtoReflect().SetUnknown(nil)
		if err := (proto.UnmarshalOptions{Merge: true}).Unmarshal(raw, r.Entity); err != nil {
			return fmt.Errorf("read stored properties: %w", err)
		}
	}
	return nil
}

// EncodeProperties returns properties in the form that Stored holds, without validation.
func EncodeProperties(properties map[string]*pb.Value) ([]byte, error) {
	return proto.MarshalOptions{Deterministic: true}.Marshal(&pb.Entity{Properties: properties})
}

// SetProperty gives a result one more property, in place of any of its name. What Result left in wire form stays so.
func SetProperty(r *pb.EntityResult, name string, value *pb.Value) error {
	raw := r.Entity.ProtoReflect().GetUnknown()
	if len(raw) == 0 {
		if r.Entity.Properties == nil {
			r.Entity.Properties = map[string]*pb.Value{}
		}
		r.Entity.Properties[name] = value
		return nil
	}
	changed, err := EncodeProperties(map[string]*pb.Value{name: value})
	fields := protofield.Scan(raw)
	for fields.Next() {
		entry, replaced := protofield.Scan(fields.Data), false
		for entry.Next() {
			replaced = replaced || entry.Tag == propertyName && string(entry.Data) == name
		}
		if !replaced {
			changed = protofield.AppendBytes(changed, fields.Tag, fields.Data)
		}
	}
	r.Entity.ProtoReflect().SetUnknown(changed)
	return errors.Join(err, fields.Err())
}

// DecodeProperties returns stored properties as an entity with no key.
func DecodeProperties(properties []byte) (*pb.Entity, error) {
	r := &pb.EntityResult{Entity: new(pb.Entity)}
	r.Entity.ProtoReflect().SetUnknown(properties)
	return r.Entity, Expand(r)
}

// Timestamp converts microseconds since 1970.
func Timestamp(micros int64) *timestamppb.Timestamp {
	t := new(timestamppb.Timestamp)
	setMicros(t, micros)
	return t
}

// Micros converts a valid timestamp to microseconds since 1970, rounding down.
func Micros(t *timestamppb.Timestamp) int64 { return t.GetSeconds()*1e6 + int64(t.GetNanos())/1e3 }

func setMicros(t *timestamppb.Timestamp, micros int64) {
	t.Seconds, t.Nanos = micros/1e6, int32(micros%1e6)*1e3
	if t.Nanos < 0 {
		t.Seconds, t.Nanos = t.Seconds-1, t.Nanos+1e9
	}
}
