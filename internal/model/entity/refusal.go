package entity

import (
	"errors"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/base/wire"
)

// Refusal is why a mutation cannot be applied, in a form that replicas can store and
// compare. Its text is no part of it, and is made by whoever answers the client.
type Refusal struct {
	reason reason
	// subject is the entity's key or a property's name, as the reason has it.
	subject string
	// found is the number at fault, and wanted is its limit or what it had to be.
	found, wanted int64
}

type reason uint8

// The values are part of the stored format, so a new one goes last.
const (
	invalidEntity reason = iota + 1
	allocatedIDInUse
	alreadyExists
	nothingToUpdate
	baseVersionAhead
	baseVersionDiffers
	entityTooBig
	entityTooBigToSend
	tooManyIndexedValues
	dottedNameTooLong
	valueMissing
	valueTooLong
	timeOutOfRange
	pointOutOfRange
	arrayNested
	arrayExcluded
	arrayWithMeaning
	nestedTooDeep
	meaningIndexed
	meaningOfProjection
	meaningDoesNotFit
)

// RefusalOf returns the refusal in an error of Apply that is not Internal.
func (m Mutation) RefusalOf(err error) Refusal {
	if refusal, ok := errors.AsType[Refusal](err); ok {
		return refusal
	}
	// What is left is a bad name, path or key, and each of those was checked when it was sent.
	return Refusal{reason: invalidEntity, subject: string(m.Key)}
}

// Append appends the refusal to a record.
func (r Refusal) Append(b []byte) []byte {
	b = wire.AppendUint(b, r.reason)
	b = wire.AppendBytes(b, r.subject)
	b = wire.AppendUint(b, r.found)
	b = wire.AppendUint(b, r.wanted)
	return b
}

// ReadRefusal reads what Append wrote.
func ReadRefusal(r *wire.Reader) Refusal {
	return Refusal{
		reason:  reason(r.Uint()),
		subject: r.Text(),
		found:   r.Int(),
		wanted:  r.Int(),
	}
}

func (r Refusal) Error() string { return r.Unwrap().Error() }

// Unwrap returns the client's error.
//
// A command of version 1 stores this text when it is applied, and may still be in a
// log. So whoever rewords one must keep the old words for those commands.
func (r Refusal) Unwrap() error {
	switch r.reason {
	case invalidEntity:
		return dberr.Invalidf("The mutation would leave an entity that is not valid: %s", Key(r.subject))
	case allocatedIDInUse:
		return dberr.New(dberr.Exists, "the id allocated for a new entity was already in use: %s", Key(r.subject))
	case alreadyExists:
		return dberr.New(dberr.Exists, "entity already exists: %s", Key(r.subject))
	case nothingToUpdate:
		return dberr.New(dberr.NotFound, "no entity to update: %s", Key(r.subject))
	case baseVersionAhead:
		return dberr.Invalidf("Invalid base version, it is greater than the stored version")
	case baseVersionDiffers:
		return dberr.New(dberr.Precondition, "the stored version (%d) does not match the required base version (%d)", r.found, r.wanted)
	case entityTooBig:
		return dberr.Invalidf("entity is too big: it has %d bytes, and the limit is %d", r.found, r.wanted)
	case entityTooBigToSend:
		return dberr.Invalidf("entity is too big: it takes %d bytes to send, and the limit is %d", r.found, r.wanted)
	case tooManyIndexedValues:
		return dberr.Invalidf("Too many indexed properties: the entity has %d values to index, and the limit is %d", r.found, r.wanted)
	case dottedNameTooLong:
		return dberr.Invalidf("The dotted name of property %q is longer than %d bytes.", r.subject, r.wanted)
	case valueMissing:
		return dberr.Invalidf("The value %q does not contain a value.", r.subject)
	case valueTooLong:
		return dberr.Invalidf("The value of property %q is longer than %d bytes.", r.subject, r.wanted)
	case timeOutOfRange:
		return dberr.Invalidf("The timestamp of property %q is not a time in the years 1 to 9999.", r.subject)
	case pointOutOfRange:
		return dberr.Invalidf("The geo point of property %q needs a latitude within ±90 and a longitude within ±180.", r.subject)
	case arrayNested:
		return dberr.Invalidf("Nested arrays are not allowed: property %q", r.subject)
	case arrayExcluded:
		return dberr.Invalidf("Exclude from indexes cannot be set on a list value: property %q", r.subject)
	case arrayWithMeaning:
		return dberr.Invalidf("A meaning cannot be set on a list value: property %q", r.subject)
	case nestedTooDeep:
		return dberr.Invalidf("Property %q holds entities nested more than %d deep.", r.subject, r.wanted)
	case meaningIndexed:
		return dberr.Invalidf("Indexed value has meaning %d.", r.found)
	case meaningOfProjection:
		return dberr.Invalidf("Property %q has meaning %d: a value from a projection cannot be written.", r.subject, r.found)
	case meaningDoesNotFit:
		return dberr.Invalidf("The value of property %q does not fit its meaning %d.", r.subject, r.found)
	}
	return dberr.Invalidf("The mutation was refused for reason %d, which this version of Kindred does not know.", r.reason)
}
