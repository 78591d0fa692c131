package replica

import (
	"bytes"
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/kindred-db/kindred/internal/kv"
	"github.com/kindred-db/kindred/internal/model/entity"
	"github.com/kindred-db/kindred/internal/model/index"
	"github.com/kindred-db/kindred/raftgroup"
)

// hashRow hashes a row. Sums of such hashes stand for sets of rows, in any order.
func hashRow(key, value []byte) uint64 {
	var d xxhash.Digest
	d.ResetWithSeed(xxhash.Sum64(key))
	_, _ = d.Write(value) // It never fails.
	return d.Sum64()
}

// Digest stands for one replica of a group. Two that have applied the same entry have the same Sum.
type Digest struct {
	Applied raftgroup.Position `json:"Applied"`
	Sum     uint64             `json:"Sum"`
	// Installing says that the rows are being replaced, so that Sum means nothing.
	Installing bool `json:"Installing,omitempty"`
}

// Digests sums up the groups from one ID up to another, which is empty for no bound.
// It stops early after limit groups, and returns where it stopped.
func Digests(from kv.Reader, start, end raftgroup.ID, limit int) (map[raftgroup.ID]Digest, raftgroup.ID, error) {
	rows := func(space kv.Space) kv.Iterator {
		if end == "" {
			return from.Iter(space.Key(string(start)), kv.PrefixEnd(space.Key("")))
		}
		return from.Iter(space.Key(string(start)), space.Key(string(end)))
	}
	digests := map[raftgroup.ID]Digest{}
	if err := raftgroup.ScanGroups(from, start, end, func(g raftgroup.StoredGroup) error {
		limit--
		if limit < 0 {
			end = g.ID
			return raftgroup.ErrStopScan
		}
		// A record that cannot be read counts as lost, which the other replicas show up.
		if record, err := g.Record(); err == nil && (record.Applied.Index > 0 || record.Installing != 0) {
			digests[g.ID] = Digest{record.Applied, hashRow(nil, record.State), record.Installing != 0}
		}
		return nil
	}); err != nil {
		return nil, "", err
	}
	for _, space := range replicated {
		it := rows(space)
		for ok := it.First(); ok; ok = it.Next() {
			id := raftgroup.ID(entity.Key(it.Key()[1:]).Root())
			d := digests[id]
			d.Sum += hashRow(it.Key(), it.Value())
			digests[id] = d
		}
		if err := it.Close(); err != nil {
			return nil, "", err
		}
	}
	return digests, end, nil
}

// IndexAudit is the outcome of comparing a node's index rows with its entities.
type IndexAudit struct {
	Entities int64 `json:"Entities"`
	Rows     int64 `json:"Rows"`
	// Flaws has at least one flaw if there is any, but only some if there are many.
	Flaws []IndexFlaw `json:"Flaws"`
}

// IndexFlaw is an entity that its index rows do not match.
type IndexFlaw struct {
	// Entity is empty if a row names none.
	Entity  []byte `json:"Entity"`
	Problem string `json:"Problem"`
}

const (
	auditBuckets = 1 << 16
	maxFlaws     = 64
)

// AuditIndexes compares the index rows with those that the entities give, in one view.
// Rows are summed into buckets, so a sound store takes two sequential scans and
// fixed memory. Only the rows of buckets that differ are then looked at singly.
func (r *Replica) AuditIndexes(ctx context.Context) (audit IndexAudit, err error) {
	view := r.View(0)
	defer view.Close()
	rows, err := view.Rows(ctx, Scope{})
	if err != nil {
		return audit, err
	}
	balance := make([]uint64, auditBuckets)
	err = bothSides(ctx, rows, &audit, func(row, value []byte, weight int) {
		h := hashRow(row, value)
		balance[h%auditBuckets] += h * uint64(weight)
	})
	suspect := map[uint64]bool{}
	for bucket, sum := range balance {
		if sum != 0 && len(suspect) < maxFlaws {
			suspect[uint64(bucket)] = true
		}
	}
	if err != nil || len(suspect) == 0 {
		return audit, err
	}

	type indexRow struct{ key, value string }
	surplus := map[indexRow]int{}
	err = bothSides(ctx, rows, new(IndexAudit), func(row, value []byte, weight int) {
		if suspect[hashRow(row, value)%auditBuckets] {
			surplus[indexRow{string(row), string(value)}] += weight
		}
	})
	for _, row := range slices.SortedFunc(maps.Keys(surplus), func(a, b indexRow) int { return cmp.Compare(a.key, b.key) }) {
		owner := index.Owner([]byte(row.key), rows.Composites)
		if surplus[row] > 0 {
			audit.add(owner, "an index row matches no stored value")
		} else if surplus[row] < 0 {
			audit.add(owner, "an index row is missing")
		}
	}
	return audit, err
}

func (a *IndexAudit) add(key entity.Key, problem string) {
	known := func(f IndexFlaw) bool { return f.Problem == problem && bytes.Equal(f.Entity, []byte(key)) }
	if len(a.Flaws) < maxFlaws && !slices.ContainsFunc(a.Flaws, known) {
		a.Flaws = append(a.Flaws, IndexFlaw{[]byte(key), problem})
	}
}

// bothSides visits the index rows that the entities give, with weight -1, and then those that are stored, with +1.
func bothSides(ctx context.Context, rows Rows, audit *IndexAudit, visit func(row, value []byte, weight int)) error {
	var indexer index.Writer
	derive := setter{set: func(row, value []byte) { visit(row, value, -1) }}
	if err := kv.Scan(rows, kv.Entities.Key(""), func(key, value []byte) error {
		audit.Entities++
		stored, err := entity.DecodeStored(value)
		if err == nil {
			_, err = indexer.Update(derive, entity.Key(key[1:]), nil, &stored, rows.Composites)
		}
		if err != nil {
			audit.add(entity.Key(key[1:]), "the entity cannot be read")
		}
		return ctx.Err()
	}); err != nil {
		return err
	}
	prefixes := [][]byte{kv.KindIndex.Key(""), kv.PropertyIndex.Key("")}
	for _, d := range rows.Composites {
		prefixes = append(prefixes, d.Prefix())
	}
	for _, prefix := range prefixes {
		if err := kv.Scan(rows, prefix, func(row, value []byte) error {
			audit.Rows++
			visit(row, value, +1)
			return ctx.Err()
		}); err != nil {
			return err
		}
	}
	return nil
}

// setter is a kv.Writer that only hears of rows that are set.
type setter struct {
	discard
	set func(key, value []byte)
}

func (s setter) Set(key, value []byte) { s.set(key, value) }
