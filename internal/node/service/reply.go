package service

import (
	"math"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/model/entity"
)

// maxReply is what clients will receive, less room for a response's other fields.
const maxReply = 4<<20 - 4<<10

// The most that each part of a MutationResult takes on the wire, with its tag.
const (
	versionBytes  = 1 + 8
	conflictBytes = 1 + 1
	timeBytes     = 2 + (1 + 5) + (1 + 5)
	// transformBytes is for a time, which is longer than a number or a null.
	transformBytes = 2 + timeBytes
)

// checkReplyFits refuses a commit whose reply the client might not take. The client
// would report that as RESOURCE_EXHAUSTED, which says that nothing was written.
func checkReplyFits(sent []*pb.Mutation, mutations []entity.Mutation) error {
	size := 0
	for i, m := range mutations {
		result := versionBytes + len(sent[i].GetPropertyTransforms())*transformBytes
		if sent[i].GetConflictDetectionStrategy() != nil {
			result += conflictBytes + 2*timeBytes // Even a delete leaves the entity, if it conflicts.
		} else if !m.Deletes() {
			result += 2 * timeBytes
		}
		if m.Incomplete() {
			result += 1 + protowire.SizeBytes(proto.Size(m.Key.WithID(math.MaxInt64).Proto()))
		}
		size += 1 + protowire.SizeBytes(result)
	}
	if size > maxReply {
		return dberr.Invalidf("the reply to this commit could take %d bytes, and the limit is %d, since clients take no more than 4 MiB; send fewer mutations in each commit", size, maxReply)
	}
	return nil
}
