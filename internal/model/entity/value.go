package entity

import (
	"cmp"
	"math"
	"slices"
	"unicode/utf8"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"
	"google.golang.org/protobuf/proto"

	"github.com/kindred-db/kindred/internal/base/dberr"
)

// MaxIndexEntries bounds an entity's indexed values and composite index rows together.
const MaxIndexEntries = 20000

const (
	maxEntityBytes    = 1<<20 - 4
	maxIndexedBytes   = 1500
	maxUnindexedBytes = 1<<20 - 89
	maxDepth          = 20
	maxLinkLength     = 2083
	// numberSize is what an integer, a double or a time counts for.
	numberSize = 8
	// maxWireBytes keeps an entity of tiny values, which count for less than they take, small enough for a reply.
	maxWireBytes = 3 << 20
)

// MaxVectorDimension is the most elements that a vector may have.
const MaxVectorDimension = 2048

// Meanings that change how a value is indexed or read.
const (
	MeaningProjected = 18
	MeaningUser      = 20
	MeaningVector    = 31
)

const (
	meaningLink       = 2
	meaningTime       = 7
	meaningRating     = 13
	meaningText       = 15
	meaningByteString = 16
	meaningZlib       = 22
	meaningBarePoint  = 23
)

// checker validates values and brings them, in place, to the form that is stored.
type checker struct {
	partition Partition
	size      int // as Google counts it
	indexed   indexedValues
}

// indexedValues counts an entity's indexed values, and their bytes with those of their names.
type indexedValues struct{ count, bytes int }

// IndexEntryOverhead is what each index entry counts for beside its key, name and value.
const IndexEntryOverhead = 32

// place says where in an entity a value stands.
type place struct {
	name     string
	nameLen  int // of the dotted name
	depth    int
	excluded bool // by an enclosing value
	inArray  bool
}

// encodeEntity validates the properties of an entity whose key has the given size, and encodes them.
func (p Partition) encodeEntity(keyBytes int, properties map[string]*pb.Value) ([]byte, indexedValues, error) {
	c := p.checkerFor(keyBytes)
	if err := c.properties(properties, place{nameLen: -1}); err != nil {
		return nil, c.indexed, err
	}
	if err := c.checkTotals(); err != nil {
		return nil, c.indexed, err
	}
	encoded, err := EncodeProperties(properties)
	if err != nil {
		return nil, c.indexed, dberr.Invalidf("The entity cannot be encoded: %v", err)
	}
	if len(encoded) > maxWireBytes {
		return nil, c.indexed, Refusal{reason: entityTooBigToSend, found: int64(len(encoded)), wanted: maxWireBytes}
	}
	return encoded, c.indexed, nil
}

// encodeSent is encodeEntity for an entity whose properties UnmarshalCommit may have left in wire form.
func (p Partition) encodeSent(e *pb.Entity) ([]byte, indexedValues, error) {
	keyBytes, properties := keySize(e.Key), e.Properties
	if sent := e.ProtoReflect().GetUnknown(); len(sent) > 0 && len(properties) == 0 {
		c := p.checkerFor(keyBytes)
		if stored, ok := c.plainProperties(sent); ok && c.checkTotals() == nil && len(stored) <= maxWireBytes {
			return stored, c.indexed, nil
		}
		var decoded pb.Entity
		if err := proto.Unmarshal(sent, &decoded); err != nil {
			return nil, c.indexed, dberr.Invalidf("The entity's properties cannot be decoded: %v", err)
		}
		properties = decoded.Properties
	}
	return p.encodeEntity(keyBytes, properties)
}

func (p Partition) checkerFor(keyBytes int) checker {
	return checker{partition: p, size: keyBytes + 32}
}

func (c *checker) checkTotals() error {
	if c.size > maxEntityBytes {
		return Refusal{reason: entityTooBig, found: int64(c.size), wanted: maxEntityBytes}
	}
	if c.indexed.count > MaxIndexEntries {
		return Refusal{reason: tooManyIndexedValues, found: int64(c.indexed.count), wanted: MaxIndexEntries}
	}
	return nil
}

// CheckOperand validates a single value that a filter compares with a property,
// and brings it, in place, to the form in which it would be stored.
func (p Partition) CheckOperand(property string, v *pb.Value) error {
	switch {
	case v.GetArrayValue() != nil:
		return dberr.Invalidf("A filter on %q cannot compare with an array; only IN and NOT_IN take one.", property)
	case v.GetEntityValue() != nil && v.GetMeaning() != MeaningUser:
		return dberr.Invalidf("A filter on %q cannot compare with an entity; filter on its properties, as in %q.", property, property+".name")
	case v.GetExcludeFromIndexes():
		return dberr.Invalidf("A filter on %q cannot compare with a value that is excluded from indexes.", property)
	}
	c := checker{partition: p}
	if v.GetMeaning() == MeaningProjected {
		return c.content(v, place{name: property})
	}
	return c.value(v, place{name: property})
}

func (c *checker) properties(properties map[string]*pb.Value, outer place) error {
	// The least name's error is reported, so that replicas agree whatever the map's order.
	var failure error
	var failed string
	for name, v := range properties {
		at := place{name: name, nameLen: outer.nameLen + 1 + len(name), depth: outer.depth, excluded: outer.excluded}
		c.size += len(name) + 1
		err := CheckName("property.name", name, false)
		if err == nil && at.nameLen > maxNameBytes {
			err = Refusal{reason: dottedNameTooLong, subject: name, wanted: maxNameBytes}
		}
		if err == nil {
			err = c.value(v, at)
		}
		if err != nil && (failure == nil || name < failed) {
			failure, failed = err, name
		}
	}
	return failure
}

func (c *checker) value(v *pb.Value, at place) error {
	at.excluded = at.excluded || v.GetExcludeFromIndexes()
	if err := c.content(v, at); err != nil || v.GetMeaning() == 0 {
		return err
	}
	return checkMeaning(v, at)
}

func (c *checker) content(v *pb.Value, at place) (err error) {
	size := numberSize
	switch t := v.GetValueType().(type) {
	case nil:
		return Refusal{reason: valueMissing, subject: at.name}
	case *pb.Value_ArrayValue:
		return c.array(v, at)
	case *pb.Value_EntityValue:
		return c.embedded(v, at)
	case *pb.Value_NullValue, *pb.Value_BooleanValue:
		size = 1
	case *pb.Value_StringValue:
		size, err = len(t.StringValue)+1, checkLength(len(t.StringValue), at)
	case *pb.Value_BlobValue:
		size, err = len(t.BlobValue), checkLength(len(t.BlobValue), at)
	case *pb.Value_KeyValue:
		size, err = keySize(t.KeyValue), c.keyValue(t.KeyValue, mayBeComplete|mayBeReserved)
	case *pb.Value_TimestampValue:
		if !t.TimestampValue.IsValid() {
			return Refusal{reason: timeOutOfRange, subject: at.name}
		}
		if nanos := wholeMicros(t.TimestampValue.Nanos); nanos != t.TimestampValue.Nanos {
			t.TimestampValue.Nanos = nanos
		}
	case *pb.Value_GeoPointValue:
		size = 16
		if inRange := math.Abs(t.GeoPointValue.GetLatitude()) <= 90 && math.Abs(t.GeoPointValue.GetLongitude()) <= 180; !inRange {
			return Refusal{reason: pointOutOfRange, subject: at.name}
		}
	}
	c.size += size
	c.countIndexed(at, size)
	return err
}

func wholeMicros(nanos int32) int32 { return nanos - nanos%1000 }

func (c *checker) countIndexed(at place, size int) {
	if !at.excluded {
		c.indexed.count++
		c.indexed.bytes += at.nameLen + size
	}
}

func checkLength(n int, at place) error {
	limit := maxIndexedBytes
	if at.excluded {
		limit = maxUnindexedBytes
	}
	if n > limit {
		return Refusal{reason: valueTooLong, subject: at.name, wanted: int64(limit)}
	}
	return nil
}

func (c *checker) array(v *pb.Value, at place) error {
	elements := v.GetArrayValue().GetValues()
	switch {
	case at.inArray:
		return Refusal{reason: arrayNested, subject: at.name}
	case v.Meaning == MeaningVector:
		at.excluded = true
	case v.ExcludeFromIndexes:
		return Refusal{reason: arrayExcluded, subject: at.name}
	case v.Meaning != 0:
		return Refusal{reason: arrayWithMeaning, subject: at.name}
	case len(elements) == 0:
		c.countIndexed(at, 1)
	}
	at.inArray = true
	for _, element := range elements {
		if err := c.value(element, at); err != nil {
			return err
		}
	}
	return nil
}

func (c *checker) embedded(v *pb.Value, at place) error {
	at.depth++
	if at.depth > maxDepth {
		return Refusal{reason: nestedTooDeep, subject: at.name, wanted: maxDepth}
	}
	e := v.GetEntityValue()
	if e.GetKey() != nil {
		if err := c.keyValue(e.Key, mayBeComplete|mayBeIncomplete|mayBeReserved); err != nil {
			return err
		}
		c.size += keySize(e.Key)
	}
	if e.GetKey() != nil || v.Meaning == MeaningUser {
		c.countIndexed(at, keySize(e.GetKey()))
	}
	return c.properties(e.GetProperties(), at)
}

// keyValue validates a key that may be in any project. One that names none is in the request's database.
func (c *checker) keyValue(k *pb.Key, rules keyRules) error {
	if err := checkPath(k, rules); err != nil {
		return err
	}
	id := k.PartitionId
	if id.GetProjectId() == "" {
		k.PartitionId = &pb.PartitionId{
			ProjectId: c.partition.Project, DatabaseId: cmp.Or(id.GetDatabaseId(), c.partition.Database), NamespaceId: id.GetNamespaceId(),
		}
	}
	_, err := NewPartition(k.PartitionId.ProjectId, k.PartitionId.DatabaseId, k.PartitionId)
	return err
}

// checkMeaning holds a legacy tag to its rules. Tags with no known rule are stored as they come.
func checkMeaning(v *pb.Value, at place) error {
	_, isString := v.ValueType.(*pb.Value_StringValue)
	_, isBlob := v.ValueType.(*pb.Value_BlobValue)
	_, isInteger := v.ValueType.(*pb.Value_IntegerValue)
	fits := true
	switch v.Meaning {
	case 1, 3, 4, 5, 6, 8, 10, 11, 12, 17: // kinds of short text, such as a category or a phone number
		fits = isString
	case meaningLink:
		fits = isString && utf8.RuneCountInString(v.GetStringValue()) <= maxLinkLength
	case meaningTime:
		fits = isInteger || v.GetTimestampValue() != nil
	case meaningRating:
		fits = isInteger && v.GetIntegerValue() >= 0 && v.GetIntegerValue() <= 100
	case meaningText, meaningZlib:
		if !at.excluded {
			return Refusal{reason: meaningIndexed, found: int64(v.Meaning)}
		}
		fits = isString && v.Meaning == meaningText || isBlob && v.Meaning == meaningZlib
	case meaningByteString:
		fits = isBlob
	case meaningBarePoint:
		fits = v.GetGeoPointValue() != nil
	case MeaningProjected:
		return Refusal{reason: meaningOfProjection, subject: at.name, found: int64(v.Meaning)}
	case MeaningUser:
		fits = isUser(v.GetEntityValue())
	case MeaningVector:
		fits = isVector(v.GetArrayValue().GetValues())
	}
	if !fits {
		return Refusal{reason: meaningDoesNotFit, subject: at.name, found: int64(v.Meaning)}
	}
	return nil
}

// DropUnfitMeaning removes a legacy tag that does not suit its value, as old data may have.
// One that only forbids an index stays, and so does the mark of a projected value or a vector.
func DropUnfitMeaning(v *pb.Value) {
	if v.Meaning != 0 && v.Meaning != MeaningProjected && v.Meaning != MeaningVector && checkMeaning(v, place{excluded: true}) != nil {
		v.Meaning = 0
	}
}

func isUser(e *pb.Entity) bool {
	for name, v := range e.GetProperties() {
		s, isString := v.GetValueType().(*pb.Value_StringValue)
		known := slices.Contains([]string{"email", "auth_domain", "user_id", "federated_identity", "federated_provider"}, name)
		if !known || !isString || !v.ExcludeFromIndexes || len(s.StringValue) > maxIndexedBytes {
			return false
		}
	}
	return e.GetKey() == nil && e.GetProperties()["email"] != nil && e.GetProperties()["auth_domain"] != nil
}

func isVector(elements []*pb.Value) bool {
	return len(elements) > 0 && len(elements) <= MaxVectorDimension && !slices.ContainsFunc(elements, func(v *pb.Value) bool {
		d, isDouble := v.GetValueType().(*pb.Value_DoubleValue)
		return !isDouble || math.IsNaN(d.DoubleValue)
	})
}
