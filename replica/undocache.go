package replica

import (
	"cmp"
	"encoding/binary"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/kindred-db/kindred/internal/base/sched"
	"github.com/kindred-db/kindred/internal/kv"
)

// undoLimits bounds what undoings take up.
type undoLimits struct {
	// An overlay moves into the store past so many bytes. Those in the store have so many between them.
	memoryEach, stored int
	// So many undoings are kept between queries, with so many bytes in memory between them.
	kept, memoryKept int
	// worthKeeping is the least work of one that is kept. Most times are read only once, and soon.
	worthKeeping int
}

var defaultUndoLimits = undoLimits{memoryEach: 8 << 20, stored: 2 << 30, kept: 256, memoryKept: 48 << 20, worthKeeping: 32 * workOfEntity}

// undoingLife is how long an unused undoing is kept: longer than a transaction may idle.
const undoingLife = 90 * time.Second

var errNoRoom = errors.New("replica: no room for an overlay")

// undoCache keeps undoings between queries, and gives room in the store to those that outgrow memory.
type undoCache struct {
	engine kv.Engine
	sched  sched.Scheduler
	limits undoLimits
	// diskShort, if set, reports that the store should not grow.
	diskShort func() bool

	mu sync.Mutex
	// idle are those that no view has.
	idle []*undoing
	// stored is the bytes of overlays in the store, each under a number. dropped are the numbers that are done with.
	stored     int
	lastNumber uint64
	dropped    []uint64
}

// keeping is the cache's part of an undoing.
type keeping struct {
	// number is zero while the overlay is in memory. stored is the bytes that it has been given in the store.
	number    uint64
	stored    int
	idleSince time.Duration
}

func overlayPrefix(number uint64) []byte {
	return binary.BigEndian.AppendUint64(kv.Overlays.Key(""), number)
}

// memory is the bytes that an undoing holds in memory between queries.
func (u *undoing) memory() int {
	if u.overlay == nil || u.number != 0 {
		return 0
	}
	return u.overlay.Size()
}

// take removes and returns an undoing that suits, or nil.
func (c *undoCache) take(suits func(*undoing) bool) *undoing {
	c.mu.Lock()
	defer c.mu.Unlock()
	i := slices.IndexFunc(c.idle, suits)
	if i < 0 {
		return nil
	}
	u := c.idle[i]
	c.idle = slices.Delete(c.idle, i, i+1)
	return u
}

// keep takes an undoing from a view. To stay within its limits it drops those that are
// cheapest to make again, so that a stream of small queries cannot displace a long one.
func (c *undoCache) keep(u *undoing) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if u.work < c.limits.worthKeeping {
		c.dropOverlayLocked(u)
		return
	}
	u.idleSince = c.sched.Now()
	place, _ := slices.BinarySearchFunc(c.idle, u, func(a, b *undoing) int { return cmp.Compare(b.work, a.work) })
	c.idle = slices.Insert(c.idle, place, u)
	count, memory := 0, 0
	c.dropLocked(func(u *undoing) bool {
		if count == c.limits.kept || memory+u.memory() > c.limits.memoryKept {
			return true
		}
		count, memory = count+1, memory+u.memory()
		return false
	})
}

// drop lets go of some idle undoings.
func (c *undoCache) drop(unwanted func(*undoing) bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.dropLocked(unwanted)
}

// dropLocked asks about the costliest first.
func (c *undoCache) dropLocked(unwanted func(*undoing) bool) {
	c.idle = slices.DeleteFunc(c.idle, func(u *undoing) bool {
		if !unwanted(u) {
			return false
		}
		c.dropOverlayLocked(u)
		return true
	})
}

func (c *undoCache) dropOverlay(u *undoing) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.dropOverlayLocked(u)
}

func (c *undoCache) dropOverlayLocked(u *undoing) {
	if u.number != 0 {
		c.stored, c.dropped = c.stored-u.stored, append(c.dropped, u.number)
	}
	u.overlay, u.keeping = nil, keeping{}
}

// makeRoom sees that an overlay which has grown stays within its memory, or returns errNoRoom.
func (c *undoCache) makeRoom(u *undoing) error {
	size := u.overlay.Size()
	if size <= max(u.stored, c.limits.memoryEach) {
		return nil
	}
	moves := u.number == 0
	if !c.grant(u, size+c.limits.memoryEach/8) {
		return errNoRoom
	}
	if moves {
		return u.overlay.MoveTo(c.engine, overlayPrefix(u.number))
	}
	return u.overlay.Commit()
}

// grant raises an overlay's room in the store, if it can.
func (c *undoCache) grant(u *undoing, size int) bool {
	if c.diskShort != nil && c.diskShort() {
		return false
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.stored-u.stored+size > c.limits.stored {
		return false
	}
	c.stored, u.stored = c.stored-u.stored+size, size
	if u.number == 0 {
		c.lastNumber++
		u.number = c.lastNumber
	}
	return true
}

// DropOverlays frees the overlays that no query has used lately.
func (r *Replica) DropOverlays() error {
	c := &r.undoings
	c.mu.Lock()
	c.dropLocked(func(u *undoing) bool { return c.sched.Now()-u.idleSince > undoingLife })
	dropped := c.dropped
	c.dropped = nil
	c.mu.Unlock()
	if len(dropped) == 0 {
		return nil
	}
	batch := c.engine.NewBatch()
	for _, number := range dropped {
		batch.DeleteRange(overlayPrefix(number), overlayPrefix(number+1))
	}
	return batch.Commit()
}

// dropEarlierOverlays stages the removal of those that an earlier run left in the store.
func dropEarlierOverlays(w kv.Writer, from kv.Reader) error {
	lower, upper := kv.Overlays.Key(""), kv.PrefixEnd(kv.Overlays.Key(""))
	it := from.Iter(lower, upper)
	if it.First() {
		w.DeleteRange(lower, upper)
	}
	return it.Close()
}
