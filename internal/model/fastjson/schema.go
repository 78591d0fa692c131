package fastjson

import (
	"strconv"
	"sync"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"
)

const (
	timestampName = "google.protobuf.Timestamp"
	nullName      = "google.protobuf.NullValue"
	// maxNumber and maxFields keep a message's table small, and its fields within a word's bits.
	maxNumber, maxFields = 1024, 64
)

// message is what a descriptor says, in a form that is quick to ask.
type message struct {
	descriptor protoreflect.MessageDescriptor
	timestamp  bool
	// fields is indexed by number. It is nil for a message that is left to protojson.
	fields []*field
}

type field struct {
	// label is the quoted name and a colon, and then any opening bracket. end is the closing one.
	label, end string
	bit        uint64
	kind       protoreflect.Kind
	wireType   protowire.Type
	isMap      bool
	// message is that of the field, or of a map's values.
	message *message
	enum    protoreflect.EnumDescriptor
}

var wireTypes = map[protoreflect.Kind]protowire.Type{
	protoreflect.BoolKind: protowire.VarintType, protoreflect.EnumKind: protowire.VarintType,
	protoreflect.Int32Kind: protowire.VarintType, protoreflect.Int64Kind: protowire.VarintType,
	protoreflect.DoubleKind: protowire.Fixed64Type,
	protoreflect.StringKind: protowire.BytesType, protoreflect.BytesKind: protowire.BytesType, protoreflect.MessageKind: protowire.BytesType,
}

// schemas holds a *message for each descriptor that has been asked for.
var schemas sync.Map

func schemaOf(d protoreflect.MessageDescriptor) *message {
	m, ok := schemas.Load(d)
	if !ok {
		m, _ = schemas.LoadOrStore(d, compile(d, map[protoreflect.FullName]*message{}))
	}
	return m.(*message)
}

func compile(d protoreflect.MessageDescriptor, done map[protoreflect.FullName]*message) *message {
	if m := done[d.FullName()]; m != nil {
		return m
	}
	m := &message{descriptor: d, timestamp: d.FullName() == timestampName}
	done[d.FullName()] = m
	if !plain(d) {
		return m
	}
	m.fields = []*field{}
	for i := range d.Fields().Len() {
		fd := d.Fields().Get(i)
		f := &field{label: strconv.Quote(fd.JSONName()) + ":", bit: 1 << i, kind: fd.Kind(), wireType: wireTypes[fd.Kind()], isMap: fd.IsMap(), enum: fd.Enum()}
		switch {
		case fd.IsMap():
			f.label, f.end = f.label+"{", "}"
			f.message = compile(fd.MapValue().Message(), done)
		case fd.IsList():
			f.label, f.end = f.label+"[", "]"
			fallthrough
		default:
			if fd.Message() != nil {
				f.message = compile(fd.Message(), done)
			}
		}
		for len(m.fields) <= int(fd.Number()) {
			m.fields = append(m.fields, nil)
		}
		m.fields[fd.Number()] = f
	}
	return m
}

// plain reports whether a message has the usual mapping, and only the sorts of field that entities use.
func plain(d protoreflect.MessageDescriptor) bool {
	if d.ParentFile().Package() == "google.protobuf" || d.Fields().Len() > maxFields {
		return false
	}
	for i := range d.Fields().Len() {
		fd := d.Fields().Get(i)
		wireType, known := wireTypes[fd.Kind()]
		packed := fd.IsList() && wireType != protowire.BytesType
		otherMap := fd.IsMap() && (fd.MapKey().Kind() != protoreflect.StringKind || fd.MapValue().Message() == nil)
		if !known || packed || otherMap || fd.Number() > maxNumber {
			return false
		}
	}
	return true
}
