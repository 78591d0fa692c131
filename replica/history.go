package replica

import (
	"bytes"
	"encoding/binary"

	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/kv"
	"github.com/kindred-db/kindred/internal/model/entity"
)

// The current version of an entity stays in place, so fresh reads pay nothing
// for history. A replaced version moves to a row keyed by (period, entity, time
// replaced). Within a period the rows are in key order, so a read of the past is
// a merge of the periods since; and a whole period is collected with one deletion.
// Creating an entity writes no such row.

var collectedKey = kv.Meta.Key("history-collected")

func periodOf(t hlc.Timestamp) uint32 { return uint32(t / hlc.Timestamp(0).Add(Period)) }

func startOf(p uint32) hlc.Timestamp { return hlc.Timestamp(p) * hlc.Timestamp(0).Add(Period) }

// byPeriod are the spaces whose rows start with a period and then a partition, and are collected together.
var byPeriod = []kv.Space{kv.History, kv.Changes}

func periodIn(space kv.Space, p uint32) []byte {
	return binary.BigEndian.AppendUint32([]byte{byte(space)}, p)
}

func periodPrefix(p uint32) []byte { return periodIn(kv.History, p) }

func periodOfRow(key []byte) uint32 { return binary.BigEndian.Uint32(key[1:]) }

const (
	periodPrefixSize = 1 + 4
	// A zero byte, which no path element starts with, sorts an entity's rows before its descendants'.
	historySuffixSize = 1 + 8
)

func appendHistoryKey[K ~string | ~[]byte](b []byte, p uint32, key K, replaced hlc.Timestamp) []byte {
	b = append(b, byte(kv.History))
	b = binary.BigEndian.AppendUint32(b, p)
	b = append(b, key...)
	b = append(b, 0)
	b = binary.BigEndian.AppendUint64(b, uint64(replaced))
	return b
}

func replacedKey(row []byte) []byte { return row[periodPrefixSize : len(row)-historySuffixSize] }

func splitHistoryKey(row []byte) (key entity.Key, replaced hlc.Timestamp) {
	return entity.Key(replacedKey(row)), timeEnding(row)
}

func (r *Replica) keepReplaced(w kv.Writer, key entity.Key, replaced *entity.Stored, at hlc.Timestamp) {
	r.key, r.value = appendHistoryKey(r.key[:0], periodOf(at), key, at), replaced.Append(r.value[:0])
	w.Set(r.key, r.value)
}

func (r *Replica) loadCollected() error {
	collected, _, err := r.engine.Get(collectedKey)
	if err != nil {
		return err
	}
	r.collected.Store(decodeHorizon(collected))
	return r.imported.load(r.engine)
}

// HistoryFrom returns the time from which the replica can tell the past of every group.
func (r *Replica) HistoryFrom() hlc.Timestamp {
	return max(r.collected.Load().All, r.imported.ofAll())
}

// historySince returns an iterator over the periods that may have versions which were replaced after a time.
func historySince(from kv.Reader, at hlc.Timestamp) kv.Iterator {
	return from.Iter(periodPrefix(periodOf(at)), kv.PrefixEnd(kv.History.Key("")))
}

// scanHistory visits, from a row on, the history of the entities under a prefix. It reports whether visit stopped it.
func scanHistory(history kv.Iterator, periods *kv.Sections, prefix string, start []byte, visit func(row, value []byte) bool) (stopped bool) {
	periods.Seek(history, kv.History, []byte(prefix))
	for _, p := range periods.Having(nil, []byte(prefix)) {
		rows := append(periodPrefix(p), prefix...)
		from := rows
		if bytes.Compare(start, from) > 0 {
			from = start
		}
		for ok := history.SeekGE(from); ok && bytes.HasPrefix(history.Key(), rows); ok = history.Next() {
			if !visit(history.Key(), history.Value()) {
				return true
			}
		}
	}
	return false
}
