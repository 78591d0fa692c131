package logstore

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/kindred-db/kindred/internal/base/wire"
	"github.com/kindred-db/kindred/internal/kv"
	"github.com/kindred-db/kindred/raftgroup/internal/seating"
)

// The chunks of a state transfer wait on disk until all have come, and then until each is installed.

func chunkPrefix(group seating.GroupID, transfer uint64) []byte {
	return binary.BigEndian.AppendUint64(wire.AppendBytes([]byte{byte(kv.Incoming)}, group), transfer)
}

func chunkKey(group seating.GroupID, start []byte) []byte {
	return append(chunkPrefix(group, Received), start...)
}

// StageChunk stores the chunk of a group that starts at a key.
func (s *Store) StageChunk(group seating.GroupID, start, chunk []byte) {
	s.batch.Set(chunkKey(group, start), chunk)
}

// FindChunk returns what StageChunk stored before the last flush.
func (s *Store) FindChunk(group seating.GroupID, start []byte) (chunk []byte, found bool, err error) {
	return s.engine.Get(chunkKey(group, start))
}

// DiscardChunks deletes all that StageChunk has stored of a group.
func (s *Store) DiscardChunks(group seating.GroupID) error {
	// Past so many, one range deletion is cheaper than reading the chunks for their keys.
	const few = 8
	if err := s.Flush(); err != nil {
		return err
	}
	prefix := chunkPrefix(group, Received)
	it := s.engine.Iter(prefix, kv.PrefixEnd(prefix))
	more := it.First()
	for n := 0; more && n < few; n++ {
		s.batch.Delete(it.Key())
		more = it.Next()
	}
	if more {
		s.batch.DeleteRange(prefix, kv.PrefixEnd(prefix))
	}
	return it.Close()
}

// RecoverChunks goes through the chunks that an earlier run left. Those that are not being installed go to keep,
// unless they are of format 1, which no transfer can use. installing returns the Installing of a group's record.
func (s *Store) RecoverChunks(installing func(seating.GroupID) uint64, keep func(seating.GroupID)) error {
	return kv.Scan(s.engine, kv.Incoming.Key(""), func(key, _ []byte) error {
		r := wire.NewReader(key[1:])
		group := seating.GroupID(r.Bytes())
		switch binary.BigEndian.Uint64(r.Rest()) {
		case installing(group):
		case Received:
			keep(group)
		default:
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

// installCursor is where an install goes on: at the chunk with some start, and a row of that.
// Deleted chunks take as long to step over as to read, so only a restart looks from the beginning.
type installCursor struct{ chunk, row []byte }

// BeginInstall makes the chunks that StageChunk has stored the ones to install.
func (g *Group) BeginInstall() { g.Installing, g.installAt = Received, installCursor{} }

// InstallSome gives the first chunk left of the transfer that the group is installing to install, which returns
// the row to resume from, or nil once it has done with the chunk. The store must have been flushed since the last call.
func (g *Group) InstallSome(install func(rows, from []byte) (resume []byte, err error)) (step InstallStep, err error) {
	prefix := chunkPrefix(g.ID, g.Installing)
	it := g.store.engine.Iter(slices.Concat(prefix, g.installAt.chunk), kv.PrefixEnd(prefix))
	defer func() { err = errors.Join(err, it.Close()) }()
	if !it.First() {
		return 0, fmt.Errorf("group %q: the state being installed is missing from the store", g.ID)
	}
	if g.installAt.row, err = install(it.Value(), g.installAt.row); err != nil || g.installAt.row != nil {
		return WithinChunk, err
	}
	g.store.batch.Delete(it.Key())
	if it.Next() {
		g.installAt.chunk = bytes.Clone(it.Key()[len(prefix):])
		return ChunkInstalled, nil
	}
	// The last chunk and the mark go in one batch: a restart finds the install by its chunks.
	g.Installing = 0
	g.NoteRowsStaged()
	g.MarkDirty()
	return AllInstalled, nil
}
