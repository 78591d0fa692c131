package kv

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/kindred-db/kindred/internal/kv/wal"
)

// A commit adds its changes to the top buffer, and a sync writes the buffers' new bytes to the log.
// A full buffer is frozen, and drained into Pebble. Each buffer has one segment of the log, which is retired then.

const (
	// Buffers double from the first size to the last, so that a store that is little used takes little memory.
	// A smaller last size makes for more compaction.
	firstBufferSize = 1 << 20
	maxBufferSize   = 32 << 20
	// maxFrozen is how far draining may fall behind before commits wait.
	maxFrozen = 2
)

// buffer commits count changes.
func (p *Pebble) buffer(added changes, count int) error {
	p.commitMu.Lock()
	defer p.commitMu.Unlock()
	top := p.view.Load().top
	if !top.fits(len(added), count) {
		size := min(max(2*len(top.data), firstBufferSize), p.bufferSize)
		if err := p.freeze(p.open, newLayer(max(size, len(added)), max(size/bytesPerChange, count))); err != nil {
			return err
		}
		top = p.view.Load().top
	}
	top = top.with(added)
	p.changeView(func(v *view) { v.top = top })
	if len(top.ranges) > maxRanges {
		return p.freeze(p.open, newLayer(0, 0))
	}
	return nil
}

// freeze replaces the top buffer. It needs the lock on commits.
func (p *Pebble) freeze(ctx context.Context, next layer) error {
	v := p.view.Load()
	if excess := len(v.frozen) - maxFrozen; excess >= 0 && v.top.count > 0 {
		if err := p.awaitDrain(ctx, v.frozen[excess]); err != nil {
			return err
		}
	}
	next.waste.drainer = &p.drainer
	p.changeView(func(v *view) {
		if v.top.count > 0 {
			v.frozen = append(slices.Clip(v.frozen), v.top)
		}
		v.top = next
	})
	p.drainer.wake()
	return nil
}

func (p *Pebble) awaitDrain(ctx context.Context, l layer) error {
	select {
	case <-l.drained:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// flushBuffers returns once Pebble holds all that was committed before the call, and the log holds none of it.
func (p *Pebble) flushBuffers(ctx context.Context) error {
	p.commitMu.Lock()
	err := p.freeze(ctx, newLayer(0, 0))
	p.commitMu.Unlock()
	if err != nil {
		return err
	}
	return p.awaitFrozen(ctx)
}

func (p *Pebble) awaitFrozen(ctx context.Context) error {
	if frozen := p.view.Load().frozen; len(frozen) > 0 {
		return p.awaitDrain(ctx, frozen[len(frozen)-1])
	}
	return nil
}

// logWriter knows how much of the buffers the log has.
type logWriter struct {
	*wal.Log
	mu sync.Mutex
	// written is the bytes that it has of the oldest buffer that is not sealed.
	written uint32
	closed  bool
}

// Sync implements Engine.
func (p *Pebble) Sync() error {
	w := &p.log
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.closed {
		return errClosing
	}
	v := p.view.Load()
	for _, l := range v.frozen {
		if !l.sealed {
			p.mustLog(w.Append(l.data[w.written:l.size], true))
			l.sealed, w.written = true, 0
		}
	}
	if w.written < v.top.size {
		p.mustLog(w.Append(v.top.data[w.written:v.top.size], false))
		w.written = v.top.size
	}
	return nil
}

// closeLog seals the log if there is room, so that damage to its last frame cannot pass for a torn write.
// It follows Pebble's Close, since from here on no write waits for space.
func (p *Pebble) closeLog() error {
	w := &p.log
	w.mu.Lock()
	defer w.mu.Unlock()
	w.closed = true
	p.fs.impatient.Store(true)
	if err := w.Seal(); err != nil && !vfs.IsNoSpaceError(err) {
		return errors.Join(err, w.Close())
	}
	return w.Close()
}

// mustLog ends the process if the log has failed, as Pebble does for its own files. Nothing later could be made durable.
func (p *Pebble) mustLog(err error) {
	if err != nil {
		p.options.Logger.Fatalf("%v", err)
	}
}

// openLog returns the buffers that the last run left.
func (p *Pebble) openLog() (frozen []layer, err error) {
	p.log.Log, err = wal.Open(p.fs, p.dir, func(data []byte) error {
		count, err := changes(data).count()
		if err != nil || count >= idMask {
			return wal.ErrDamaged
		}
		l := newLayer(len(data), count).with(data)
		l.replayed, l.sealed = true, true
		frozen = append(frozen, l)
		return nil
	})
	return frozen, err
}
