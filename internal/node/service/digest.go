package service

import (
	"crypto/sha256"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"
	"google.golang.org/protobuf/proto"

	"github.com/kindred-db/kindred/internal/base/wire"
)

// digest stands for a result, so that a transaction can check its queries without keeping what they gave.
type digest [sha256.Size]byte

func appendMessage(b []byte, m proto.Message) []byte {
	data, _ := proto.MarshalOptions{Deterministic: true}.Marshal(m) // It is about to be sent, which reports any fault.
	return wire.AppendBytes(b, data)
}

func digestResults(batch *pb.QueryResultBatch) digest {
	// Whether there are rows beyond the limit is no part of the result.
	b := wire.AppendBool(nil, batch.GetMoreResults() == pb.QueryResultBatch_NOT_FINISHED)
	b = wire.AppendBytes(wire.AppendUint(b, int(batch.GetSkippedResults())), batch.GetEndCursor())
	for _, result := range batch.GetEntityResults() {
		if version := result.GetVersion(); version != 0 {
			b = wire.AppendUint(appendMessage(b, result.GetEntity().GetKey()), version)
		} else {
			b = appendMessage(b, result.GetEntity())
		}
	}
	return sha256.Sum256(b)
}

func digestTotals(batch *pb.AggregationResultBatch) digest {
	return sha256.Sum256(appendMessage(nil, &pb.AggregationResultBatch{AggregationResults: batch.GetAggregationResults()}))
}
