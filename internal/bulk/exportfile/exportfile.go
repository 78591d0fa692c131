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

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/model/entity"
)

// maxRecordBytes bounds a record or a line. It is far above the API's limit on
// an entity because both forms can take many times the room.
const maxRecordBytes = 64 << 20

// damaged is the error for a file that is wrong at a known place.
func damaged(file string, offset int64, format string, args ...any) error {
	return dberr.Invalidf("%s: offset %d: %s", file, offset, fmt.Sprintf(format, args...))
}

var errTooLong = fmt.Errorf("it would take more than %d bytes, and could not be read back", maxRecordBytes)

// unwritable is the error for an entity that a format cannot hold.
func unwritable(key *pb.Key, cause error) error {
	return dberr.Invalidf("export %s: %v", entity.EncodeKey(key), cause)
}
