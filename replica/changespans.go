package replica

import (
	"errors"
	"math"
	"slices"
	"sort"

	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/base/wire"
	"github.com/kindred-db/kindred/internal/kv"
)

// A mark bounds its changes' times only from above: any later row may have an early change. To find
// the next few changes in time order, a reader would thus have to read the whole rest of the log.
// So each batch of filing notes the marks that it covers, and the earliest time among their changes.
// Weeks of history have a million spans, so each period notes the same for all its rows, and a reader mostly needs only that.

var (
	changeSpansPrefix = kv.Meta.Key("changes-span")
	earliestPrefix    = kv.Meta.Key("changes-earliest")
)

// changeSpan says that no change with a mark in (above, through] is timed before earliest.
type changeSpan struct{ above, through, earliest hlc.Timestamp }

func spanKey(through hlc.Timestamp) []byte {
	return appendMark(slices.Clip(changeSpansPrefix), through)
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

func earliestKey(p uint32) []byte { return appendMark(slices.Clip(earliestPrefix), startOf(p)) }

// stageEarliest notes that the span has rows in a period.
func (s changeSpan) stageEarliest(w kv.Writer, from kv.Reader, p uint32) error {
	noted, found, err := from.Get(earliestKey(p))
	if err == nil && (!found || s.earliest < hlc.Timestamp(wire.NewReader(noted).Int())) {
		w.Set(earliestKey(p), wire.AppendUint(nil, s.earliest))
	}
	return err
}

// staleSpans returns the ranges of what is noted of the periods before one, if there is anything.
func staleSpans(from kv.Reader, before uint32) (stale []keyRange, err error) {
	for _, rows := range []keyRange{{spanKey(0), spanKey(startOf(before))}, {earliestKey(0), earliestKey(before)}} {
		it := from.Iter(rows.from, rows.end)
		if it.First() {
			stale = append(stale, rows)
		}
		err = errors.Join(err, it.Close())
	}
	return stale, err
}

// lateRows tells which filed rows have only changes that are too late for a reader, a period at a time. What is not noted is never late.
type lateRows struct {
	rows kv.Reader
	// above is the mark that the reader starts from. limit gives the latest time that it still wants, which only falls.
	above hlc.Timestamp
	limit func() hlc.Timestamp

	// period is that of the last row, once entered is set. Either allLate is set, or spans are those that it has.
	period           uint32
	entered, allLate bool
	spans            []changeSpan
	// runs are the spans that start after runsLimit, with neighbours joined.
	runs      []changeSpan
	runsLimit hlc.Timestamp
}

// skip is given a filed row's mark. It returns one up to which the rows need not be read, or reports that none in the row's period need be.
func (l *lateRows) skip(mark hlc.Timestamp) (through hlc.Timestamp, wholePeriod bool, err error) {
	if p := periodOf(mark); !l.entered || p != l.period {
		l.period, l.entered = p, true
		l.allLate, err = l.enter(p)
	}
	if err != nil || l.allLate {
		return 0, true, err
	}
	return max(l.above, l.through(mark)), false, nil
}

// enter reports whether all of a period's rows are late. If not, it loads the period's spans.
func (l *lateRows) enter(p uint32) (late bool, err error) {
	earliest, err := readTime(l.rows, earliestKey(p))
	if err != nil || earliest > l.limit() {
		return true, err
	}
	l.spans, l.runs, l.runsLimit = l.spans[:0], l.runs[:0], 0
	it := l.rows.Iter(spanKey(max(l.above+1, startOf(p))), kv.PrefixEnd(changeSpansPrefix))
	for ok := it.First(); ok && err == nil; ok = it.Next() {
		var s changeSpan
		s, err = readSpan(it.Key(), it.Value())
		l.spans = append(l.spans, s)
		if periodOf(s.through) > p {
			break
		}
	}
	return false, errors.Join(err, it.Close())
}

// through returns a mark up to which the rows from this mark on are late, or else zero.
func (l *lateRows) through(mark hlc.Timestamp) hlc.Timestamp {
	if limit := l.limit(); limit != l.runsLimit {
		l.runs, l.runsLimit = l.runs[:0], limit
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
