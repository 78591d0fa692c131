package placement

import (
	"encoding/binary"

	"github.com/kindred-db/kindred/internal/base/sched"
	"github.com/kindred-db/kindred/internal/kv"
	"github.com/kindred-db/kindred/internal/peer"
)

var (
	identityKey = kv.Meta.Key("node-id")
	catalogKey  = kv.Meta.Key("catalog")
)

// Identity returns the ID of the node that an engine belongs to, giving it one if it is new,
// and the catalog that it last stored, or nil.
func Identity(engine kv.Engine, s sched.Scheduler) (peer.NodeID, *Catalog, error) {
	id, catalog, err := readIdentity(engine)
	if err == nil && id == 0 {
		id = peer.NodeID(s.Random() | 1)
		err = putDurably(engine, identityKey, binary.BigEndian.AppendUint64(nil, uint64(id)))
	}
	return id, catalog, err
}

func readIdentity(from kv.Reader) (peer.NodeID, *Catalog, error) {
	id, found, err := from.Get(identityKey)
	if err != nil || !found {
		return 0, nil, err
	}
	var catalog *Catalog
	data, found, err := from.Get(catalogKey)
	if found {
		catalog, err = decodeCatalog(data)
	}
	return peer.NodeID(binary.BigEndian.Uint64(id)), catalog, err
}

func putDurably(engine kv.Engine, key, value []byte) error {
	batch := engine.NewBatch()
	batch.Set(key, value)
	if err := batch.Commit(); err != nil {
		return err
	}
	return engine.Sync()
}
