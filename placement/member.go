package placement

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/kindred-db/kindred/internal/base/sched"
)

// Register is where the catalog's true value is kept.
type Register interface {
	// Load returns the latest value and its version, or zeros if none was ever stored.
	Load(ctx context.Context) (value []byte, version int64, err error)
	// Swap stores a value if the version is still the one given.
	Swap(ctx context.Context, version int64, value []byte) (swapped bool, err error)
	// Peek returns the value in this node's replica, if it has one. It may be stale.
	Peek() (value []byte, version int64, err error)
}

// LocalCatalog is this node's copy of the catalog. It is made from one, so it is never without.
type LocalCatalog struct {
	env
	current atomic.Pointer[Catalog]
	adopted *sched.Cond
	offers  *offers
}

// Get returns the catalog in force here.
func (l *LocalCatalog) Get() *Catalog { return l.current.Load() }

// Settings returns the settings in force here.
func (l *LocalCatalog) Settings() Settings { return l.Get().Settings }

// Member is a node that has a cluster: it reads the catalog, and changes it.
type Member struct {
	env
	local    *LocalCatalog
	register Register
}

// NewMember returns the member that changes the catalog in a register.
func NewMember(local *LocalCatalog, register Register) *Member {
	return &Member{env: local.env, local: local, register: register}
}

// Catalog returns the catalog in force here, which is never nil.
func (m *Member) Catalog() *Catalog { return m.local.Get() }

// Await returns once a catalog of at least this version is in force here.
func (m *Member) Await(ctx context.Context, version uint64) error {
	return m.local.adopted.Wait(ctx, m.sched, sched.Forever, func() bool { return m.Catalog().Version >= version })
}

// Spread returns once every live node has a catalog, or a later one.
func (m *Member) Spread(ctx context.Context, c *Catalog) error {
	for _, id := range c.NodeIDs() {
		for m.endpoint.Up(id) && m.endpoint.Vitals(id).Catalog < c.Version {
			if err := sched.Sleep(ctx, m.sched, time.Millisecond); err != nil {
				return err
			}
		}
	}
	return nil
}

// ErrUnchanged is returned by the function given to Update when the catalog is already as it should be.
var ErrUnchanged = errors.New("the catalog needs no change")

// Update changes the catalog, and returns it once it is in force here. change
// gets a private copy of the latest one, with its version already raised, and is
// run again if a rival came first. If it returns ErrUnchanged it must have left
// the copy alone, since this node may then adopt that.
func (m *Member) Update(ctx context.Context, change func(*Catalog) error) (*Catalog, error) {
	for {
		value, version, err := m.register.Load(ctx)
		if err != nil {
			return nil, fmt.Errorf("read the catalog: %w", err)
		}
		if version == 0 {
			value = m.Catalog().encode() // The founders' catalog is never written to its group.
		}
		next, err := decodeCatalog(value)
		if err != nil {
			return nil, err
		}
		if err := checkLevel(next.Level, m.endpoint.Self().Levels); err != nil {
			return nil, err
		}
		next.Version++
		switch err := change(next); {
		case errors.Is(err, ErrUnchanged):
			next.Version--
		case err != nil:
			return nil, err
		case next.foreign != nil:
			return nil, errForeignCatalog
		default:
			if swapped, err := m.register.Swap(ctx, version, next.encode()); err != nil {
				return nil, fmt.Errorf("change the catalog: %w", err)
			} else if !swapped {
				continue
			}
		}
		m.local.offers.add(next)
		return next, m.Await(ctx, next.Version)
	}
}

func (m *Member) updateSoon(ctx context.Context, change func(*Catalog) error) (*Catalog, error) {
	ctx, cancel := m.sched.WithTimeout(ctx, updateTime+8*m.endpoint.RoundTrip())
	defer cancel()
	return m.Update(ctx, change)
}

// RaiseIDFloor returns once no live node will hand out a counter below floor.
func (m *Member) RaiseIDFloor(ctx context.Context, floor uint64) error {
	catalog, err := m.Update(ctx, func(c *Catalog) error {
		if c.IDFloor >= floor {
			return ErrUnchanged
		}
		c.IDFloor = floor
		return nil
	})
	if err != nil {
		return err
	}
	return m.Spread(ctx, catalog)
}
