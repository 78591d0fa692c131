// Package exportfile reads and writes files of entities, as streams: Google's
// managed export format, and JSON Lines in the API's own entity form.
//
// A managed export is a folder:
//
//	NAME.overall_export_metadata      lists the sets, with their counts and sizes
//	NS/KIND/NS_KIND.export_metadata   lists one set's data files
//	NS/KIND/output-0, output-1, ...   hold one EntityProto to a record
//
// A set is one kind or all of them, in one namespace or all of them.
package exportfile

import (
	"fmt"
	"iter"
	"slices"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/model/entity"
)

// maxRecordBytes bounds a record or a line. It is far above the API's limit on
// an entity because both forms can take many times the room.
const maxRecordBytes = 64 << 20

// Filter selects entities. An empty list selects all; "" is the default namespace.
type Filter struct {
	Kinds      []string `json:"Kinds"`
	Namespaces []string `json:"Namespaces"`
}

// Matches reports whether the filter selects the entity with this key.
func (f Filter) Matches(key *pb.Key) bool {
	return selects(f.Kinds, kindOf(key)) && selects(f.Namespaces, key.GetPartitionId().GetNamespaceId())
}

// Apply yields the entities that the filter matches, and any error.
func (f Filter) Apply(entities iter.Seq2[*pb.Entity, error]) iter.Seq2[*pb.Entity, error] {
	return func(yield func(*pb.Entity, error) bool) {
		for e, err := range entities {
			if (err != nil || f.Matches(e.GetKey())) && !yield(e, err) {
				return
			}
		}
	}
}

func selects(list []string, name string) bool { return len(list) == 0 || slices.Contains(list, name) }

func kindOf(key *pb.Key) string {
	path := key.GetPath()
	if len(path) == 0 {
		return ""
	}
	return path[len(path)-1].GetKind()
}

// damaged is the error for a file that is wrong at a known place.
func damaged(file string, offset int64, format string, args ...any) error {
	return dberr.Invalidf("%s: offset %d: %s", file, offset, fmt.Sprintf(format, args...))
}

var errTooLong = fmt.Errorf("it would take more than %d bytes, and could not be read back", maxRecordBytes)

// unwritable is the error for an entity that a format cannot hold.
func unwritable(key *pb.Key, cause error) error {
	return dberr.Invalidf("export %s: %v", entity.EncodeKey(key), cause)
}
