package replica

import (
	"sync"
	"sync/atomic"

	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/base/wire"
	"github.com/kindred-db/kindred/internal/kv"
	"github.com/kindred-db/kindred/internal/model/entity"
	"github.com/kindred-db/kindred/raftgroup"
)

var (
	importedKey = kv.Meta.Key("history-imported")
	// A project's name follows.
	importedOfPrefix = kv.Meta.Key("history-imported-of/")
)

// imports has the times before which some group that came from another node may lack its history.
// A pin keeps one project's history for longer than the rest, so each project has a time of its own too.
type imports struct {
	all atomic.Int64

	mu        sync.Mutex
	byProject map[string]hlc.Timestamp
}

func (m *imports) load(from kv.Reader) error {
	all, err := readTime(from, importedKey)
	if err != nil {
		return err
	}
	m.all.Store(int64(all))
	m.byProject = map[string]hlc.Timestamp{}
	return kv.Scan(from, importedOfPrefix, func(key, value []byte) error {
		r := wire.NewReader(value)
		m.byProject[string(key[len(importedOfPrefix):])] = hlc.Timestamp(r.Int())
		return r.Done()
	})
}

func (m *imports) ofAll() hlc.Timestamp { return hlc.Timestamp(m.all.Load()) }

func (m *imports) of(project string) hlc.Timestamp {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.byProject[project]
}

func (m *imports) raise(w kv.Writer, project string, to hlc.Timestamp) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if to > m.byProject[project] {
		m.byProject[project] = to
		w.Set([]byte(string(importedOfPrefix)+project), wire.AppendUint(nil, to))
	}
	if to > m.ofAll() {
		m.all.Store(int64(to))
		w.Set(importedKey, wire.AppendUint(nil, to))
	}
}

// LacksHistory implements raftgroup.StateMachine.
func (r *Replica) LacksHistory(w kv.Writer, group raftgroup.ID, before hlc.Timestamp) {
	if isClients(group) && before > 0 {
		r.imported.raise(w, entity.Key(group).Partition().Project, before)
	}
}
