// Package appengine converts between the API's entities and App Engine's
// EntityProto, the form that they take in Google's managed exports.
package appengine

import pf "github.com/kindred-db/kindred/internal/base/protofield"

// Fields of EntityProto.
const (
	entityKey       = 13<<3 | pf.Bytes
	entityIndexed   = 14<<3 | pf.Bytes
	entityUnindexed = 15<<3 | pf.Bytes
	entityGroup     = 16<<3 | pf.Bytes
)

// Fields of Property.
const (
	propertyMeaning    = 1<<3 | pf.Varint
	propertyMeaningURI = 2<<3 | pf.Bytes
	propertyName       = 3<<3 | pf.Bytes
	propertyMultiple   = 4<<3 | pf.Varint
	propertyValue      = 5<<3 | pf.Bytes
)

// Fields of PropertyValue and of its point and user groups.
const (
	valueInteger = 1<<3 | pf.Varint
	valueBoolean = 2<<3 | pf.Varint
	valueBytes   = 3<<3 | pf.Bytes
	valueDouble  = 4<<3 | pf.Fixed64
	valuePoint   = 5<<3 | pf.Group
	valueUser    = 8<<3 | pf.Group
	valueKey     = 12<<3 | pf.Group

	pointLatitude  = 6<<3 | pf.Fixed64
	pointLongitude = 7<<3 | pf.Fixed64

	userEmail      = 9<<3 | pf.Bytes
	userAuthDomain = 10<<3 | pf.Bytes
	userGaiaID     = 18<<3 | pf.Varint
)

// userFields pairs the user group's strings with the API's property names, in field order.
var userFields = []struct {
	tag  pf.Tag
	name string
}{
	{userEmail, "email"},
	{userAuthDomain, "auth_domain"},
	{19<<3 | pf.Bytes, "user_id"},
	{21<<3 | pf.Bytes, "federated_identity"},
	{22<<3 | pf.Bytes, "federated_provider"},
}

// Fields of Reference. A key value has the same, but for its path.
const (
	keyApp       = 13<<3 | pf.Bytes
	keyPath      = 14<<3 | pf.Bytes
	keyNamespace = 20<<3 | pf.Bytes
	keyDatabase  = 23<<3 | pf.Bytes
)

// elementTags are the fields of a path element, which an entity's key and a
// key value number differently.
type elementTags struct{ group, kind, id, name pf.Tag }

var (
	referenceElement = elementTags{1<<3 | pf.Group, 2<<3 | pf.Bytes, 3<<3 | pf.Varint, 4<<3 | pf.Bytes}
	keyValueElement  = elementTags{14<<3 | pf.Group, 15<<3 | pf.Bytes, 16<<3 | pf.Varint, 17<<3 | pf.Bytes}
)

// Meanings that take part in choosing a value's type.
const (
	meaningTimestamp  = 7
	meaningPoint      = 9
	meaningBlob       = 14
	meaningByteString = 16
	meaningEntity     = 19
	meaningUser       = 20
	meaningZlib       = 22
	meaningBarePoint  = 23
	meaningEmptyArray = 24
	meaningVector     = 31
)

const (
	zlibURI = "ZLIB"
	// A vector is stored as a keyless entity with its elements under this name.
	vectorProperty = "__vector__"

	// The API's timestamps run from year 1 to year 9999.
	minTimestampMicros = -62135596800_000000
	maxTimestampMicros = 253402300799_999999

	// maxDepth bounds the nesting of entities, well above the 20 that the API allows.
	maxDepth = 100
)
