package proxy

import (
	"sync"

	"github.com/kindred-db/kindred/internal/base/escort"
)

// generationSize bounds the handles that clients have abandoned. A transaction whose
// handle is forgotten still commits, but cannot be rolled back once its node has died.
const generationSize = 100_000

// uncommitted holds the handles that this proxy gave out, and has sent no Commit for.
// Package escort says what follows from that.
type uncommitted struct {
	mu            sync.Mutex
	recent, older map[string]bool
}

// add notes a plain handle, and returns it as the client is to have it.
func (u *uncommitted) add(handle []byte) []byte {
	if tag, _ := escort.Split(handle); len(handle) == 0 || tag != escort.None {
		return handle // The call began no transaction, or went through another proxy, which escorts it.
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.recent == nil || len(u.recent) == generationSize {
		u.recent, u.older = map[string]bool{}, u.recent
	}
	u.recent[string(handle)] = true
	return escort.Escorted.On(handle)
}

// take removes a client's handle and returns it plain, if it was there. Of a Commit and a Rollback, only one gets it.
func (u *uncommitted) take(handle []byte) (plain []byte, found bool) {
	_, plain = escort.Split(handle)
	u.mu.Lock()
	defer u.mu.Unlock()
	found = u.recent[string(plain)] || u.older[string(plain)]
	delete(u.recent, string(plain))
	delete(u.older, string(plain))
	return plain, found
}
