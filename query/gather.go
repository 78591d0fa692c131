package query

import (
	"bytes"
	"context"
	"fmt"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"

	"github.com/kindred-db/kindred/internal/base/wire"
)

// When no node holds all the data, one node gathers the answer from several parts.
// Each part compiles the same query and answers with RunPart, from a Source whose
// Keep hides the groups of the others. A part sends a page of its rows, and is
// asked for another only if the merge runs past it, so memory is a page a part.

// Ask has each of the given parts call RunPart with request, and returns their replies in the same order.
// Parts are numbered from zero. Gather first asks all of them together, and later only one at a time.
type Ask func(ctx context.Context, parts []int, request []byte) (replies [][]byte, err error)

// RunPart answers one request that Gather made through its Ask.
func (q *Query) RunPart(ctx context.Context, src Source, request []byte) ([]byte, error) {
	asked, err := decodePageRequest(request)
	if err != nil {
		return nil, fmt.Errorf("read a request for part of a query: %w", err)
	}
	r, want := q.newRun(ctx, src), asked.want
	rows := r.feed(want)
	var page []byte
	more := rows.seek(asked.from)
	for ; more && r.step(); more = rows.next() {
		if payload, exists := rows.payload(); exists {
			page = wire.AppendBytes(page, rows.position())
			page = wire.AppendBytes(page, payload)
			want--
			if want <= 0 || len(page) >= q.budgets.pageBytes {
				break
			}
		}
	}
	if err := r.close(); err != nil {
		return nil, err
	}
	return append(wire.AppendBool(r.stats.append(nil), more), page...), nil
}

// Gather returns the batch that Run would return on one node with the data of all the parts.
func (q *Query) Gather(ctx context.Context, parts int, ask Ask) (*pb.QueryResultBatch, Stats, error) {
	t := &task{ctx: ctx, q: q}
	batch := t.batch(t.gather(parts, ask, q.batchWant()))
	if t.err != nil {
		return nil, t.stats, t.err
	}
	return batch, t.stats, nil
}

// RunPart answers one request that Gather made through its Ask.
func (a *Aggregation) RunPart(ctx context.Context, src Source, request []byte) ([]byte, error) {
	if !a.plain() {
		return a.q.RunPart(ctx, src, request)
	}
	r, totals := a.q.newRun(ctx, src), a.newTally()
	r.tallyAll(totals)
	if err := r.close(); err != nil {
		return nil, err
	}
	reply := wire.AppendUint(r.stats.append(nil), totals.rows)
	for i := range totals.sums {
		reply = totals.sums[i].append(reply)
	}
	return reply, nil
}

// Gather returns the batch that Run would return on one node with the data of all the parts.
// Unless the order of the rows matters, each part sends only its totals.
func (a *Aggregation) Gather(ctx context.Context, parts int, ask Ask) (*pb.AggregationResultBatch, Stats, error) {
	t, totals := &task{ctx: ctx, q: a.q}, a.newTally()
	if !a.plain() {
		t.tallyWindow(totals, t.gather(parts, ask, a.want()))
		return a.finish(totals, t.stats, t.err)
	}
	for _, reply := range t.ask(ask, allParts(parts), nil) {
		totals.rows += reply.Int()
		for i := range totals.sums {
			totals.sums[i].merge(reply)
		}
		t.checkReply(reply.Done())
	}
	return a.finish(totals, t.stats, t.err)
}

func allParts(n int) []int {
	parts := make([]int, n)
	for i := range parts {
		parts[i] = i
	}
	return parts
}

// ask returns a reader for each reply, past its statistics, or none if asking failed.
func (t *task) ask(ask Ask, parts []int, request []byte) []*wire.Reader {
	replies, err := ask(t.ctx, parts, request)
	if err == nil && len(replies) != len(parts) {
		err = fmt.Errorf("asked %d parts of a query, and got %d replies", len(parts), len(replies))
	}
	t.fail(err)
	if t.err != nil {
		return nil
	}
	readers := make([]*wire.Reader, len(replies))
	for i, reply := range replies {
		readers[i] = wire.NewReader(reply)
		t.stats.merge(readers[i])
	}
	return readers
}

func (t *task) checkReply(err error) {
	if err != nil {
		t.fail(fmt.Errorf("read part of a query's answer: %w", err))
	}
}

// pageRequest asks a part for so many rows from a position on.
type pageRequest struct {
	from []byte
	want int
}

func (p pageRequest) encode() []byte {
	b := wire.AppendBytes(nil, p.from)
	b = wire.AppendUint(b, p.want)
	return b
}

func decodePageRequest(data []byte) (pageRequest, error) {
	r := wire.NewReader(data)
	p := pageRequest{
		from: r.Bytes(),
		want: int(r.Uint()),
	}
	return p, r.Done()
}

func (t *task) gather(parts int, ask Ask, want int) feed {
	if t.q.kind == propertyKind {
		want *= 2 // A property takes a row for each representation, and one more to see that they have ended.
	}
	merged, from := new(union), t.q.start
	rows := t.q.firstOfEachGroup(merged)
	if t.q.nearest != nil {
		// The rows before a cursor count towards the search's limit.
		from, rows = nil, &firstRows{stream: merged, left: t.q.nearest.limit}
	}
	for part, page := range t.ask(ask, allParts(parts), pageRequest{from, want}.encode()) {
		merged.streams = append(merged.streams, &partStream{t: t, ask: ask, part: part, want: want, more: page.Bool(), page: page})
	}
	return feed{rows, func() ([]byte, bool) { return merged.least.(*partStream).payload, true }}
}

// partStream yields the rows of one part.
type partStream struct {
	t          *task
	ask        Ask
	part, want int

	page *wire.Reader
	// more means that the part may have rows after this page.
	more         bool
	row, payload []byte
}

func (s *partStream) position() []byte { return s.row }
func (s *partStream) next() bool       { return s.seek(nil) }

func (s *partStream) seek(target []byte) bool {
	for s.page.More() || s.turnPage(target) {
		s.row, s.payload = s.page.Bytes(), s.page.Bytes()
		if columnsLen(s.t.q.columns, s.row) < 0 {
			s.page.Fail()
		}
		s.t.checkReply(s.page.Err())
		if s.t.err != nil {
			return false
		}
		if bytes.Compare(s.row, target) >= 0 {
			return true
		}
	}
	return false
}

func (s *partStream) turnPage(target []byte) bool {
	s.t.checkReply(s.page.Err())
	if !s.more || s.t.err != nil {
		return false
	}
	if resume := after(s.row); bytes.Compare(target, resume) < 0 {
		target = resume
	}
	pages := s.t.ask(s.ask, []int{s.part}, pageRequest{target, s.want}.encode())
	if pages == nil {
		return false
	}
	s.page, s.more = pages[0], pages[0].Bool()
	s.t.checkReply(s.page.Err())
	return s.page.More()
}
