package query

import (
	"bytes"
	"context"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"

	"github.com/kindred-db/kindred/internal/model/entity"
	"github.com/kindred-db/kindred/internal/model/index"
)

// Run returns the query's next batch. The caller sets its snapshot version and read time.
// Whole entities keep their properties in wire form: see entity.Stored.Result.
func (q *Query) Run(ctx context.Context, src Source) (*pb.QueryResultBatch, Stats, error) {
	r := q.newRun(ctx, src)
	batch := r.batch(r.feed(q.batchWant()))
	if err := r.close(); err != nil {
		return nil, r.stats, err
	}
	return batch, r.stats, nil
}

// batchWant is the most rows that a batch reads: the last one only shows that there are more.
func (q *Query) batchWant() int {
	if q.limit == noLimit {
		return q.offset + q.budgets.batchRows + 1
	}
	return q.offset + min(q.limit, q.budgets.batchRows) + 1
}

func (q *Query) pastEnd(position []byte) bool {
	return q.end != nil && bytes.Compare(position, q.end) >= 0
}

// batch reads rows into a batch. It always consumes the whole offset, unless the rows run out.
func (t *task) batch(rows feed) *pb.QueryResultBatch {
	q := t.q
	rows = q.foldRepresentations(rows)
	batch := &pb.QueryResultBatch{EntityResultType: q.resultType, MoreResults: pb.QueryResultBatch_NO_MORE_RESULTS}
	if q.limit > 0 {
		batch.EntityResults = make([]*pb.EntityResult, 0, min(q.limit, 100))
	}
	makeResult := q.result
	if q.nearest != nil {
		makeResult = q.neighbour
	}
	var skipped []byte
	size := 0
	for ok := rows.seek(q.start); ok && t.step(); ok = rows.next() {
		position := rows.position()
		if int(batch.SkippedResults) < q.offset && !q.pastEnd(position) {
			skipped = append(skipped[:0], q.group(position)...)
			batch.SkippedResults++
			continue
		}
		if more, stop := q.stopsAt(position, len(batch.EntityResults)); stop {
			batch.MoreResults = more
			break
		}
		payload, exists := rows.payload()
		if !exists {
			continue
		}
		size += q.sizeBound(position, payload)
		if size > q.budgets.batchBytes && len(batch.EntityResults) > 0 {
			batch.MoreResults = pb.QueryResultBatch_NOT_FINISHED
			break
		}
		result, err := makeResult(position, payload)
		t.fail(err)
		batch.EntityResults = append(batch.EntityResults, result)
	}
	if skipped != nil {
		batch.SkippedCursor = q.cursor(skipped, sideAfter)
	}
	batch.EndCursor = q.endCursor(batch)
	t.stats.Results = int64(len(batch.EntityResults))
	return batch
}

// sizeBound is at least what a row's result adds to a batch, and far cheaper than asking protobuf. A position is
// sent once in the cursor, and once as a key and values, which at worst (small negative IDs) take six times the room.
func (q *Query) sizeBound(position, payload []byte) int {
	const perResult, perProperty = 192, 64
	size := perResult + len(q.prefix) + len(q.cursorHeader) + 7*len(position) + len(payload)
	for _, name := range q.projected {
		size += perProperty + len(name)
	}
	if q.nearest != nil {
		size += 2*perProperty + len(q.nearest.distanceProperty) + len(q.nearest.vector.Name)
	}
	return size
}

// stopsAt reports whether a batch with so many results ends before a row, and why.
func (q *Query) stopsAt(position []byte, results int) (pb.QueryResultBatch_MoreResultsType, bool) {
	switch {
	case q.pastEnd(position):
		return pb.QueryResultBatch_MORE_RESULTS_AFTER_CURSOR, true
	case results == q.limit:
		return pb.QueryResultBatch_MORE_RESULTS_AFTER_LIMIT, true
	}
	return pb.QueryResultBatch_NOT_FINISHED, results == q.budgets.batchRows
}

func (q *Query) endCursor(batch *pb.QueryResultBatch) []byte {
	switch {
	case len(batch.EntityResults) > 0:
		return batch.EntityResults[len(batch.EntityResults)-1].GetCursor()
	case batch.SkippedCursor != nil:
		return batch.SkippedCursor
	case len(q.startCursor) > 0:
		return q.startCursor
	}
	return q.cursor(nil, sideBefore)
}

func (q *Query) result(position, payload []byte) (*pb.EntityResult, error) {
	scratch := make([]byte, 0, 128)
	key := q.key(appendColumn(scratch, q.columns, position, entity.KeyProperty))
	var result *pb.EntityResult
	if q.resultType == pb.EntityResult_FULL && !q.Metadata() {
		stored, err := entity.DecodeStored(payload)
		if err != nil {
			return nil, err
		}
		if result, err = stored.Result(key, q.mask); err != nil {
			return nil, err
		}
	} else {
		result = &pb.EntityResult{Entity: &pb.Entity{Key: key.Proto()}}
	}
	switch {
	case q.resultType == pb.EntityResult_PROJECTION:
		result.Entity.Properties = make(map[string]*pb.Value, len(q.projected))
		for _, name := range q.projected {
			result.Entity.Properties[name] = index.Project(appendColumn(scratch, q.columns, position, name))
		}
	case q.resultType == pb.EntityResult_FULL && q.kind == propertyKind:
		result.Entity.Properties = describeRepresentations(payload)
	}
	result.Cursor = q.cursor(q.group(position), sideAfter)
	return result, nil
}
