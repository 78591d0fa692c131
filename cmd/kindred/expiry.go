package main

import (
	"errors"
	"time"

	"github.com/kindred-db/kindred/internal/base/timespan"
)

const day = timespan.Day

// span is a flag for a length of time, which may also be given in days.
type span time.Duration

func (s *span) Type() string { return "time" }

func (s *span) String() string { return time.Duration(*s).String() }

func (s *span) Set(text string) error {
	d, err := timespan.Parse(text)
	if err == nil {
		*s = span(d)
	}
	return err
}

// expiry is a flag for when something ends: after a span from now, or at a date.
type expiry struct{ at time.Time }

func (e *expiry) Type() string { return "when" }

func (e *expiry) String() string {
	if e.at.IsZero() {
		return ""
	}
	return e.at.Format(time.RFC3339)
}

func (e *expiry) Set(text string) error {
	var after span
	if after.Set(text) == nil {
		e.at = time.Now().Add(time.Duration(after)).UTC().Truncate(time.Second)
		return nil
	}
	for _, layout := range []string{time.DateOnly, time.RFC3339} {
		if at, err := time.Parse(layout, text); err == nil && !at.IsZero() {
			e.at = at.UTC()
			return nil
		}
	}
	return errors.New("give a length of time such as 90d or 12h, or a date such as 2031-06-30")
}
