// Package lograte bounds how many lines of one sort reach a log, and says what it left out.
package lograte

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"
)

// Period is the time in which a Limiter writes its lines.
const Period = time.Minute

// Limiter writes a bounded number of lines in each period. It is safe for concurrent use.
type Limiter struct {
	log     *slog.Logger
	level   slog.Level
	message string
	lines   int

	mu sync.Mutex
	// ending is nil between periods.
	ending           *time.Timer
	written, dropped int
	tallies          []*tally
	byKey            map[string]*tally
}

// tally is the events that were like one already written.
type tally struct {
	attrs             []slog.Attr
	repeats, entities int
}

// Event is something to log.
type Event struct {
	// Key, unless empty, is the same for events that one line can stand for. The
	// first is written at once, and the rest are counted in a line at the period's end.
	Key string
	// Entities, if any, are summed over those.
	Entities int
	// Attrs is called only if a line is written.
	Attrs func() []slog.Attr
}

// New returns a limiter of lines that all have one level and message.
func New(log *slog.Logger, level slog.Level, message string, lines int) *Limiter {
	return &Limiter{log: log, level: level, message: message, lines: lines, byKey: map[string]*tally{}}
}

// Log writes an event, or counts it.
func (l *Limiter) Log(e Event) {
	t, admitted := l.admit(e)
	if !admitted {
		return
	}
	attrs := e.Attrs()
	l.mu.Lock()
	t.attrs = attrs
	l.mu.Unlock()
	l.write(attrs, 0, e.Entities)
}

func (l *Limiter) admit(e Event) (*tally, bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.ending == nil {
		l.ending = time.AfterFunc(Period, l.Flush)
	}
	if t := l.byKey[e.Key]; t != nil {
		t.repeats++
		t.entities += e.Entities
		return nil, false
	}
	if l.written >= l.lines {
		l.dropped++
		return nil, false
	}
	l.written++
	t := new(tally)
	if e.Key != "" {
		l.byKey[e.Key], l.tallies = t, append(l.tallies, t)
	}
	return t, true
}

// Flush ends the period, and writes its counts. Call it before the program exits.
func (l *Limiter) Flush() {
	l.mu.Lock()
	if l.ending != nil {
		l.ending.Stop()
	}
	var repeated []tally
	for _, t := range l.tallies {
		if t.repeats > 0 {
			repeated = append(repeated, *t)
		}
	}
	dropped := l.dropped
	l.ending, l.written, l.dropped, l.tallies = nil, 0, 0, nil
	clear(l.byKey)
	l.mu.Unlock()

	for _, t := range repeated {
		l.write(t.attrs, t.repeats, t.entities)
	}
	if dropped > 0 {
		l.write([]slog.Attr{slog.Int("dropped", dropped)}, 0, 0)
	}
}

func (l *Limiter) write(attrs []slog.Attr, repeats, entities int) {
	attrs = slices.Clip(attrs)
	if entities > 0 {
		attrs = append(attrs, slog.Int("entities", entities))
	}
	if repeats > 0 {
		attrs = append(attrs, slog.Int("repeats", repeats))
	}
	l.log.LogAttrs(context.Background(), l.level, l.message, attrs...)
}
