package replica

import (
	"errors"
	"math"
	"sort"

	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/base/wire"
	"github.com/kindred-db/kindred/internal/kv"
)

// A mark bounds its changes' times only from above: any later row may have an early change. To find
// the next few changes in time order, a reader would thus have to read the whole rest of the log.
// So each batch of filing notes the marks that it covers, and the earliest time among their changes.

var changeSpansPrefix = kv.Meta.Key("changes-span")

// changeSpan says that no change with a mark in (above, through] is timed before earliest.
type changeSpan struct{ above, through, earliest hlc.Timestamp }

func spanKey(through hlc.Timestamp) []byte {
	return appendMark(changeSpansPrefix[:len(changeSpansPrefix):len(changeSpansPrefix)], through)
}

func spanAbove(mark hlc.Timestamp) changeSpan {
	return changeSpan{above: mark, through: mark, earliest: math.MaxInt64}
}

// note leaves out the changes with no time, which only queries need.
func (s *changeSpan) note(at hlc.Timestamp) {
	if at != 0 {
		s.earliest = min(s.earliest, at)
	}
}

func (s changeSpan) stage(w kv.Writer) {
	value := wire.AppendUint(nil, s.above)
	value = wire.AppendUint(value, s.earliest)
	w.Set(spanKey(s.through), value)
}

func readSpan(key, value []byte) (changeSpan, error) {
	r := wire.NewReader(value)
	s := changeSpan{
		through:  timeEnding(key),
		above:    hlc.Timestamp(r.Int()),
		earliest: hlc.Timestamp(r.Int()),
	}
	return s, r.Done()
}

// staleSpans returns the range of the spans that end before a time, if there are any.
func staleSpans(from kv.Reader, before hlc.Timestamp) (stale []keyRange, err error) {
	rows := keyRange{spanKey(0), spanKey(before)}
	it := from.Iter(rows.from, rows.end)
	if it.First() {
		stale = append(stale, rows)
	}
	return stale, it.Close()
}

// lateRows tells which filed rows have only changes that are too late for a reader. Marks that no span covers are never late.
type lateRows struct {
	spans []changeSpan
	// runs are the spans that start after limit, with neighbours joined.
	runs  []changeSpan
	limit hlc.Timestamp
}

func loadLateRows(from kv.Reader, above hlc.Timestamp) (l lateRows, err error) {
	it := from.Iter(spanKey(above+1), kv.PrefixEnd(changeSpansPrefix))
	for ok := it.First(); ok && err == nil; ok = it.Next() {
		var s changeSpan
		s, err = readSpan(it.Key(), it.Value())
		l.spans = append(l.spans, s)
	}
	return l, errors.Join(err, it.Close())
}

// through returns a mark up to which the rows from this mark on have no change at or before limit, or else zero.
func (l *lateRows) through(mark, limit hlc.Timestamp) hlc.Timestamp {
	if limit != l.limit {
		l.runs, l.limit = l.runs[:0], limit
		for _, s := range l.spans {
			switch last := len(l.runs) - 1; {
			case s.earliest <= limit:
			case last >= 0 && l.runs[last].through == s.above:
				l.runs[last].through = s.through
			default:
				l.runs = append(l.runs, s)
			}
		}
	}
	if i := sort.Search(len(l.runs), func(i int) bool { return l.runs[i].through >= mark }); i < len(l.runs) && l.runs[i].above < mark {
		return l.runs[i].through
	}
	return 0
}
