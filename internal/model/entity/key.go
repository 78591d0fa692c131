// Package entity holds Datastore's data model: keys and their ordered encoding,
// the stored form of an entity, and mutations, from validation to their effect.
package entity

import (
	"iter"
	"math/bits"
	"slices"
	"strconv"
	"strings"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"
)

// KeyProperty is the name under which queries and masks refer to the key.
const KeyProperty = "__key__"

// Key is a partition's prefix followed by a path. Byte order is Datastore's
// order, and a key is a prefix of exactly its descendants' keys.
//
// A path element is its kind, then an encoded integer, nameTag and a name, or incompleteTag.
type Key string

const (
	incompleteTag = MinIntTag - 1
	nameTag       = MaxIntTag + 1
)

// EncodeKey encodes k as it is, without validation.
func EncodeKey(k *pb.Key) Key {
	id := k.GetPartitionId()
	return Partition{id.GetProjectId(), id.GetDatabaseId(), id.GetNamespaceId()}.Key(k.GetPath()...)
}

// Key encodes a path in p, without validation.
func (p Partition) Key(path ...*pb.Key_PathElement) Key {
	b := p.appendPrefix(make([]byte, 0, 128))
	for _, e := range path {
		switch id := e.GetIdType().(type) {
		case *pb.Key_PathElement_Id:
			b = AppendElement(b, e.GetKind(), id.Id, "")
		default:
			b = AppendElement(b, e.GetKind(), 0, e.GetName())
		}
	}
	return Key(b)
}

// AppendElement appends one path element, which is incomplete if it has neither ID nor name.
func AppendElement[T ~string | ~[]byte](b []byte, kind T, id int64, name T) []byte {
	b = AppendText(b, kind)
	switch {
	case id != 0:
		return AppendInt(b, id)
	case len(name) > 0:
		return AppendText(append(b, nameTag), name)
	}
	return append(b, incompleteTag)
}

// TextLen returns the length of the encoded text that starts s, or -1 if it
// does not end. Every byte of s is read as if XORed with flip.
func TextLen[T ~string | ~[]byte](s T, flip byte) int {
	for i := range len(s) {
		if s[i] == flip {
			return i + 1
		}
	}
	return -1
}

// ElementLen is TextLen for a path element.
func ElementLen[T ~string | ~[]byte](s T, flip byte) int {
	n := TextLen(s, flip)
	if n < 0 || n == len(s) {
		return -1
	}
	switch tag := s[n] ^ flip; {
	case tag == incompleteTag:
		return n + 1
	case tag == nameTag:
		if name := TextLen(s[n+1:], flip); name >= 0 {
			return n + 1 + name
		}
	case tag >= MinIntTag && tag <= MaxIntTag && n+IntLen(tag) <= len(s):
		return n + IntLen(tag)
	}
	return -1
}

// PrefixLen is TextLen for a partition's prefix.
func PrefixLen[T ~string | ~[]byte](s T, flip byte) int {
	total := 0
	for range 3 {
		n := TextLen(s[total:], flip)
		if n < 0 {
			return -1
		}
		total += n
	}
	return total
}

// Split returns the partition's prefix and the encoded path.
func (k Key) Split() (prefix, path string) {
	n := max(PrefixLen(k, 0), 0)
	return string(k[:n]), string(k[n:])
}

// cutElement splits off a path's first element. A damaged path counts as one element.
func cutElement(path string) (element, rest string) {
	if n := ElementLen(path, 0); n >= 0 {
		return path[:n], path[n:]
	}
	return path, ""
}

func readElement(element string) (kind string, id int64, name string) {
	kind, rest := CutText(element)
	switch {
	case rest == "" || rest[0] == incompleteTag:
	case rest[0] == nameTag:
		name, _ = CutText(rest[1:])
	default:
		id, _ = CutInt(rest)
	}
	return kind, id, name
}

func (k Key) last() (kind string, id int64, name string) {
	var element string
	for _, path := k.Split(); path != ""; {
		element, path = cutElement(path)
	}
	return readElement(element)
}

// WellFormed reports whether k is a partition and one or more whole elements, which the other methods assume.
func (k Key) WellFormed() bool {
	n := PrefixLen(k, 0)
	for n > 0 && n < len(k) {
		k = k[n:]
		if n = ElementLen(k, 0); n == len(k) {
			return true
		}
	}
	return false
}

// Root returns the key of k's entity group.
func (k Key) Root() Key {
	prefix, path := k.Split()
	element, _ := cutElement(path)
	return k[:len(prefix)+len(element)]
}

// Lineage yields the keys of k's root, of each ancestor below that, and k.
func (k Key) Lineage() iter.Seq[Key] {
	return func(yield func(Key) bool) {
		for _, rest := k.Split(); rest != ""; {
			_, rest = cutElement(rest)
			if !yield(k[:len(k)-len(rest)]) {
				return
			}
		}
	}
}

// Kind returns the kind of the last element.
func (k Key) Kind() string {
	kind, _, _ := k.last()
	return kind
}

// ID returns the ID of the last element, or zero if it has none.
func (k Key) ID() int64 {
	_, id, _ := k.last()
	return id
}

// Name returns the name of the last element, if it has one.
func (k Key) Name() string {
	_, _, name := k.last()
	return name
}

// Partition returns the partition that k is in.
func (k Key) Partition() Partition {
	project, rest := CutText(string(k))
	database, rest := CutText(rest)
	namespace, _ := CutText(rest)
	return Partition{project, database, namespace}
}

// WithID completes an incomplete key.
func (k Key) WithID(id int64) Key {
	return Key(AppendInt(append(make([]byte, 0, 128), k[:len(k)-1]...), id))
}

// protoElement is a path element with room for either sort of identifier.
type protoElement struct {
	element pb.Key_PathElement
	id      pb.Key_PathElement_Id
	name    pb.Key_PathElement_Name
}

// read decodes the first element of path, and returns the rest.
func (e *protoElement) read(path string) string {
	element, rest := cutElement(path)
	e.element.Kind, e.id.Id, e.name.Name = readElement(element)
	if e.id.Id != 0 {
		e.element.IdType = &e.id
	} else if e.name.Name != "" {
		e.element.IdType = &e.name
	}
	return rest
}

// Proto decodes k.
func (k Key) Proto() *pb.Key {
	// Every result of a query needs a key, so a root takes one allocation and any other key three at most.
	parts := new(struct {
		key       pb.Key
		partition pb.PartitionId
		path      [2]*pb.Key_PathElement
		root      protoElement
	})
	p := k.Partition()
	parts.partition.ProjectId, parts.partition.DatabaseId, parts.partition.NamespaceId = p.Project, p.Database, p.Namespace
	key := &parts.key
	key.PartitionId, key.Path = &parts.partition, parts.path[:0]
	_, path := k.Split()
	if path == "" {
		return key
	}
	path, key.Path = parts.root.read(path), append(key.Path, &parts.root.element)
	depth := 0
	for rest := path; rest != ""; depth++ {
		_, rest = cutElement(rest)
	}
	below := make([]protoElement, depth)
	key.Path = slices.Grow(key.Path, depth)
	for i := range below {
		path, key.Path = below[i].read(path), append(key.Path, &below[i].element)
	}
	return key
}

// String is for people: project/database/namespace[Kind: 1, Kind: "name"], less the empty parts at the end.
func (k Key) String() string {
	p := k.Partition()
	return strings.TrimRight(p.Project+"/"+p.Database+"/"+p.Namespace, "/") + describePath(k.Proto().GetPath())
}

func describePath(path []*pb.Key_PathElement) string {
	elements := make([]string, len(path))
	for i, e := range path {
		elements[i] = e.GetKind() + ": "
		if e.GetId() != 0 {
			elements[i] += strconv.FormatInt(e.GetId(), 10)
		} else if e.GetName() != "" {
			elements[i] += strconv.Quote(e.GetName())
		}
	}
	return "[" + strings.Join(elements, ", ") + "]"
}

const scatteredBase = 1 << 52

// MaxCounter is above every counter that has a scattered ID.
const MaxCounter = 1 << 51

// ScatteredID maps counters below 2^51 to distinct IDs that are spread evenly and fit a JavaScript number.
func ScatteredID(counter uint64) int64 { return scatteredBase + int64(bits.Reverse64(counter<<13)) }

// IsScattered reports whether ScatteredID can return id.
func IsScattered(id int64) bool { return id >= scatteredBase && id < scatteredBase+MaxCounter }

// CounterOf undoes ScatteredID.
func CounterOf(id int64) (counter uint64, scattered bool) {
	return bits.Reverse64(uint64(id-scatteredBase)) >> 13, IsScattered(id)
}
