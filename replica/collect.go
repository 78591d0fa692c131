package replica

import (
	"bytes"
	"maps"
	"slices"
	"strings"

	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/base/wire"
	"github.com/kindred-db/kindred/internal/kv"
)

// Horizon is the earliest time at which each entity can be read.
type Horizon struct {
	All hlc.Timestamp
	// Spared gives earlier times for the keys under some prefixes, of which none starts another.
	Spared map[string]hlc.Timestamp
}

// Of returns the horizon of the keys that start with a prefix.
func (h *Horizon) Of(prefix string) hlc.Timestamp {
	for spared, at := range h.Spared {
		if strings.HasPrefix(prefix, spared) {
			return at
		}
	}
	return h.All
}

// between returns the horizon of the keys in [from, end).
func (h *Horizon) between(from, end string) hlc.Timestamp {
	for spared, at := range h.Spared {
		if from >= spared && end <= string(kv.PrefixEnd([]byte(spared))) {
			return at
		}
	}
	return h.All
}

// advance returns the later of two horizons for each key, since nothing collected comes back.
func (h *Horizon) advance(to Horizon) *Horizon {
	next := &Horizon{All: max(h.All, to.All), Spared: map[string]hlc.Timestamp{}}
	for prefix, at := range to.Spared {
		next.Spared[prefix] = max(h.Of(prefix), at)
	}
	return next
}

func (h *Horizon) encode() []byte {
	b := wire.AppendUint(nil, h.All)
	for _, prefix := range slices.Sorted(maps.Keys(h.Spared)) {
		b = wire.AppendBytes(b, prefix)
		b = wire.AppendUint(b, h.Spared[prefix])
	}
	return b
}

func decodeHorizon(row []byte) *Horizon {
	r := wire.NewReader(row)
	h := &Horizon{All: hlc.Timestamp(r.Int()), Spared: map[string]hlc.Timestamp{}}
	for r.More() {
		prefix := r.Text()
		h.Spared[prefix] = hlc.Timestamp(r.Int())
	}
	return h
}

type keyRange struct{ from, end []byte }

// unspared returns the ranges of a period's rows that lie outside the prefixes which still need it.
func (h *Horizon) unspared(space kv.Space, p uint32) (ranges []keyRange) {
	from := periodIn(space, p)
	for _, prefix := range slices.Sorted(maps.Keys(h.Spared)) {
		if periodOf(h.Spared[prefix]) <= p {
			kept := append(periodIn(space, p), prefix...)
			ranges, from = append(ranges, keyRange{from, kept}), kv.PrefixEnd(kept)
		}
	}
	return append(ranges, keyRange{from, periodIn(space, p+1)})
}

// stale returns the ranges of a space that have rows which no read at or after the horizon can need.
func (h *Horizon) stale(from kv.Reader, space kv.Space) (stale []keyRange, err error) {
	it := from.Iter(periodIn(space, 0), periodIn(space, periodOf(h.All)))
	for ok := it.First(); ok; {
		p := periodOfRow(it.Key())
		for _, rows := range h.unspared(space, p) {
			if it.SeekGE(rows.from) && bytes.Compare(it.Key(), rows.end) < 0 {
				stale = append(stale, rows)
			}
		}
		ok = it.SeekGE(periodIn(space, p+1))
	}
	return stale, it.Close()
}

// Collect drops the versions and changes that no read at or after a horizon can need.
func (r *Replica) Collect(horizon Horizon) error {
	earliest := slices.Min(slices.AppendSeq([]hlc.Timestamp{horizon.All}, maps.Values(horizon.Spared)))
	stale, err := staleSpans(r.engine, periodOf(earliest))
	if err != nil {
		return err
	}
	for _, space := range byPeriod {
		ranges, err := horizon.stale(r.engine, space)
		if err != nil {
			return err
		}
		stale = append(stale, ranges...)
	}
	if len(stale) == 0 {
		return nil
	}
	// The horizon moves before the rows go. Otherwise:
	//  1. The rows are deleted.
	//  2. A view is opened without them, and passes the check of the old horizon.
	//  3. It finds no version of an entity, and says that there was none.
	collected := r.moveHorizon(func(h *Horizon) *Horizon { return h.advance(horizon) })
	batch := r.engine.NewBatch()
	batch.Set(collectedKey, collected.encode())
	for _, rows := range stale {
		batch.DeleteRange(rows.from, rows.end)
	}
	return batch.Commit()
}

func (r *Replica) moveHorizon(move func(*Horizon) *Horizon) *Horizon {
	for {
		from := r.collected.Load()
		if to := move(from); r.collected.CompareAndSwap(from, to) {
			return to
		}
	}
}
