package service

import (
	"context"
	"errors"
	"maps"
	"sync"
	"time"

	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/opsapi"
	"github.com/kindred-db/kindred/internal/peer"
)

// backupSilence is how long a backup may make no call before it is taken to have been interrupted.
const backupSilence = opsapi.PinEvery + opsapi.CallTime

// openBackups has the snapshots of the whole cluster that this node is giving out, and when each was last asked for.
type openBackups struct {
	mu     sync.Mutex
	usedAt map[hlc.Timestamp]time.Duration
}

// note follows each call of a backup.
func (b *openBackups) note(at hlc.Timestamp, now time.Duration, finished bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.usedAt == nil {
		b.usedAt = map[hlc.Timestamp]time.Duration{}
	}
	b.usedAt[at] = now
	if finished {
		delete(b.usedAt, at)
	}
	b.forgetSilent(now)
}

func (b *openBackups) any(now time.Duration) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.forgetSilent(now)
	return len(b.usedAt) > 0
}

func (b *openBackups) forgetSilent(now time.Duration) {
	maps.DeleteFunc(b.usedAt, func(_ hlc.Timestamp, used time.Duration) bool { return now-used > backupSilence })
}

var backingUpCall = peer.Method[struct{}, bool]{Name: "service.backing-up", Lane: peer.Calls}

func (s *Service) serveBackingUp(context.Context, peer.NodeID, struct{}) (bool, error) {
	return s.backups.any(s.Sched.Now()), nil
}

// BackingUp reports whether any live node is giving out a backup.
func (s *Service) BackingUp(ctx context.Context) (bool, error) {
	for _, node := range s.Endpoint.Live(s.member.Catalog().NodeIDs()) {
		if is, err := backingUpCall.Call(ctx, s.Endpoint, node, struct{}{}); is || (err != nil && !errors.Is(err, peer.ErrDown)) {
			return is, err
		}
	}
	return false, nil
}
