package logstore

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/kindred-db/kindred/internal/base/wire"
	"github.com/kindred-db/kindred/internal/kv"
	"github.com/kindred-db/kindred/raftgroup/internal/seating"
)

// The chunks of a state transfer wait on disk until all have come, and then until each is installed.

func chunkPrefix(group seating.GroupID, transfer uint64) []byte {
	return binary.BigEndian.AppendUint64(wire.AppendBytes([]byte{byte(kv.Incoming)}, group), transfer)
}

func chunkKey(group seating.GroupID, transfer, number uint64) []byte {
	return binary.BigEndian.AppendUint64(chunkPrefix(group, transfer), number)
}

// StageChunk stores one chunk of a transfer.
func (s *Store) StageChunk(group seating.GroupID, transfer, number uint64, rows []byte) {
	s.batch.Set(chunkKey(group, transfer, number), rows)
}

// DiscardChunks deletes the first so many chunks of a transfer.
func (s *Store) DiscardChunks(group seating.GroupID, transfer, count uint64) {
	for number := range count {
		s.batch.Delete(chunkKey(group, transfer, number))
	}
}

// DiscardOtherChunks deletes the chunks of every transfer but those that are being installed.
func (s *Store) DiscardOtherChunks(installing func(group seating.GroupID, transfer uint64) bool) error {
	return kv.Scan(s.engine, kv.Incoming.Key(""), func(key, _ []byte) error {
		r := wire.NewReader(key[1:])
		if !installing(seating.GroupID(r.Bytes()), binary.BigEndian.Uint64(r.Rest())) {
			s.batch.Delete(key)
		}
		return nil
	})
}

// InstallStep is how far an install has come.
type InstallStep uint8

// What InstallSome may have got to.
const (
	WithinChunk InstallStep = iota
	ChunkInstalled
	AllInstalled
)

// InstallSome gives the first chunk left of the transfer that the group is installing to install,
// which reports whether it has done with it. The store must have been flushed since the last call.
func (g *Group) InstallSome(install func(rows []byte) (done bool, err error)) (step InstallStep, err error) {
	prefix := chunkPrefix(g.ID, g.Installing)
	it := g.store.engine.Iter(prefix, kv.PrefixEnd(prefix))
	defer func() { err = errors.Join(err, it.Close()) }()
	if !it.First() {
		return 0, fmt.Errorf("group %q: the state being installed is missing from the store", g.ID)
	}
	if done, err := install(it.Value()); err != nil || !done {
		return WithinChunk, err
	}
	g.store.batch.Delete(it.Key())
	if it.Next() {
		return ChunkInstalled, nil
	}
	// The last chunk and the mark go in one batch: a restart finds the install by its chunks.
	g.Installing = 0
	g.NoteRowsStaged()
	g.MarkDirty()
	return AllInstalled, nil
}
