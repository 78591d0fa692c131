package node

import (
	"fmt"

	"github.com/kindred-db/kindred/internal/base/wire"
	"github.com/kindred-db/kindred/internal/kv"
)

// Format is the version of everything that a node stores. Raising it needs a tested migration.
const Format = 1

var formatKey = kv.Meta.Key("format")

// checkFormat marks a new store, and refuses one that this version cannot read.
func checkFormat(engine kv.Engine) error {
	if found, err := readFormat(engine); found || err != nil {
		return err
	}
	batch := engine.NewBatch()
	batch.Set(formatKey, wire.AppendUint(nil, Format))
	return batch.Commit() // The node's identity is synced next, and this with it.
}

func readFormat(from kv.Reader) (found bool, err error) {
	value, found, err := from.Get(formatKey)
	if err != nil {
		return false, fmt.Errorf("read the data's format: %w", err)
	}
	if stored := wire.NewReader(value).Uint(); found && stored != Format {
		return true, fmt.Errorf("the data is in format %d, and this version of Kindred reads format %d; run the newer version that wrote it", stored, Format)
	}
	return found, nil
}
