package service

import (
	"bytes"
	"time"

	"github.com/kindred-db/kindred/internal/base/wire"
	"github.com/kindred-db/kindred/query"
)

// An analyzed query reports its work once, with its last batch, and no node remembers the batches before.
// So their cursors carry the tally.

// tallyMark is not how any other cursor begins.
const tallyMark = "\xffS"

// talliedCursor is any other cursor, with the work that led up to it.
type talliedCursor struct {
	work  query.Work
	inner []byte
}

func (c talliedCursor) encode() []byte {
	b := []byte(tallyMark)
	b = wire.AppendUint(b, c.work.Results)
	b = wire.AppendUint(b, c.work.IndexEntries)
	b = wire.AppendUint(b, c.work.Entities)
	b = wire.AppendUint(b, c.work.Elapsed)
	return wire.AppendBytes(b, c.inner)
}

// decodeTalliedCursor takes any other cursor, or a damaged one, for one with no work.
func decodeTalliedCursor(cursor []byte) (c talliedCursor) {
	data, marked := bytes.CutPrefix(cursor, []byte(tallyMark))
	if !marked {
		return talliedCursor{inner: cursor}
	}
	r := wire.NewReader(data)
	c.work.Results = r.Int()
	c.work.IndexEntries = r.Int()
	c.work.Entities = r.Int()
	c.work.Elapsed = time.Duration(r.Int())
	c.inner = r.Bytes()
	if r.Done() != nil || len(c.inner) == 0 {
		return talliedCursor{inner: cursor}
	}
	return c
}
