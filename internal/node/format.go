package node

import (
	"fmt"

	"github.com/kindred-db/kindred/internal/base/wire"
	"github.com/kindred-db/kindred/internal/kv"
)

// Format is the version of everything that a node stores. Raising it needs a tested migration.
//
// Format 2 adds rows and fields to format 1, and each reads sensibly when absent. So the
// migration only raises the number, which keeps the older version from misreading the additions.
const Format = 2

const oldestFormat = 1

var formatKey = kv.Meta.Key("format")

// migrate brings a new or older store to the present format, and refuses one that this version cannot read.
func migrate(engine kv.Engine) error {
	stored, err := readFormat(engine)
	if err != nil || stored == Format {
		return err
	}
	batch := engine.NewBatch()
	batch.Set(formatKey, wire.AppendUint(nil, Format))
	if err := batch.Commit(); err != nil {
		return err
	}
	// The older version does not read the write buffers' log, and must find the number before that holds anything else.
	return kv.Flush(engine)
}

// readFormat returns zero for a new store.
func readFormat(from kv.Reader) (uint64, error) {
	value, found, err := from.Get(formatKey)
	if err != nil {
		return 0, fmt.Errorf("read the data's format: %w", err)
	}
	stored := wire.NewReader(value).Uint()
	if found && (stored < oldestFormat || stored > Format) {
		return 0, fmt.Errorf("the data is in format %d, and this version of Kindred reads formats %d to %d; run the newer version that wrote it", stored, oldestFormat, Format)
	}
	return stored, nil
}
