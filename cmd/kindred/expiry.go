package main

import (
	"errors"
	"strconv"
	"strings"
	"time"
)

const day = 24 * time.Hour

// span is a flag for a length of time, which may also be given in days.
type span time.Duration

func (s *span) Type() string { return "time" }

func (s *span) String() string { return time.Duration(*s).String() }

func (s *span) Set(text string) error {
	const longestDays = 36500
	d, err := time.ParseDuration(text)
	if count, inDays := strings.CutSuffix(text, "d"); inDays {
		var days uint64
		days, err = strconv.ParseUint(count, 10, 16)
		d = time.Duration(min(days, longestDays)) * day
	}
	if err != nil || d < 0 {
		return errors.New("give a length of time such as 90d, 12h or 30m")
	}
	*s = span(d)
	return nil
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
