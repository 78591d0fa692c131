package querymodel

import (
	"fmt"
	"slices"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

// Runner returns one batch of a query, with its properties decoded. Each call may go to another node.
type Runner func(*pb.Query) (*pb.QueryResultBatch, error)

// Drain follows NOT_FINISHED batches as a client does. It returns all their results in the last of them.
func Drain(q *pb.Query, run Runner) (*pb.QueryResultBatch, error) {
	q = proto.CloneOf(q)
	var results []*pb.EntityResult
	for {
		batch, err := run(q)
		if err != nil {
			return nil, err
		}
		results = append(results, batch.EntityResults...)
		q.Offset -= batch.SkippedResults
		if q.Limit != nil {
			q.Limit.Value -= int32(len(batch.EntityResults))
		}
		switch {
		case len(batch.EndCursor) == 0 || batch.SkippedResults > 0 && len(batch.SkippedCursor) == 0:
			return nil, fmt.Errorf("a batch lacks a cursor: %v", batch)
		case q.Offset < 0 || q.Offset > 0 && len(batch.EntityResults) > 0:
			return nil, fmt.Errorf("a batch leaves an offset of %d: %v", q.Offset, batch)
		case batch.MoreResults != pb.QueryResultBatch_NOT_FINISHED:
			batch.EntityResults = results
			return batch, nil
		case q.Limit != nil && q.Limit.Value <= 0 || slices.Equal(q.StartCursor, batch.EndCursor):
			return nil, fmt.Errorf("an unfinished batch has nothing left to do, or did nothing: %v", batch)
		}
		q.StartCursor = batch.EndCursor
	}
}

// Check runs a query over the given entities as it is, then in pages of random
// sizes, then between two random cursors, and compares each with Evaluate.
func (g Generator) Check(entities []*pb.Entity, q *pb.Query, run Runner) error {
	whole := proto.CloneOf(q)
	whole.Offset, whole.Limit = 0, nil
	all := Evaluate(entities, whole)
	if _, err := expect(q, run, all, false); err != nil {
		return err
	}

	if q.FindNearest != nil { // It takes no limit, so only batches divide it.
		return nil
	}

	var cursors [][]byte
	page := proto.CloneOf(whole)
	for len(cursors) < len(all) {
		page.Limit = wrapperspb.Int32(1 + g.Int32N(int32(len(all))))
		batch, err := expect(page, run, all[len(cursors):], false)
		if err != nil {
			return fmt.Errorf("the page after %d results: %w", len(cursors), err)
		}
		for _, r := range batch.EntityResults {
			cursors = append(cursors, r.Cursor)
		}
		page.StartCursor = batch.EndCursor
	}
	if len(all) == 0 {
		return nil
	}

	between := proto.CloneOf(q)
	first := g.IntN(len(all))
	last := first + g.IntN(len(all)-first)
	between.StartCursor, between.EndCursor = cursors[first], cursors[last]
	if _, err := expect(between, run, all[first+1:last+1], last+1 < len(all)); err != nil {
		return fmt.Errorf("between the cursors of results %d and %d: %w", first, last, err)
	}
	return nil
}

// expect checks a query, given the rows between its cursors and whether any follow those.
func expect(q *pb.Query, run Runner, rows []*pb.Entity, moreAfterCursor bool) (*pb.QueryResultBatch, error) {
	batch, err := Drain(q, run)
	if err != nil {
		return nil, err
	}
	want := window(rows, q)
	for i, r := range batch.EntityResults[:min(len(want), len(batch.EntityResults))] {
		if !proto.Equal(r.Entity, want[i]) {
			return nil, fmt.Errorf("result %d is\n%v\nwant\n%v", i, r.Entity, want[i])
		}
	}
	more := pb.QueryResultBatch_NO_MORE_RESULTS
	if int(q.Offset)+len(want) < len(rows) {
		more = pb.QueryResultBatch_MORE_RESULTS_AFTER_LIMIT
	} else if moreAfterCursor {
		more = pb.QueryResultBatch_MORE_RESULTS_AFTER_CURSOR
	}
	if len(batch.EntityResults) != len(want) || batch.MoreResults != more {
		return nil, fmt.Errorf("got %d results and %v, want %d and %v", len(batch.EntityResults), batch.MoreResults, len(want), more)
	}
	return batch, nil
}
