package main

import (
	"errors"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/base/timespan"
)

// pastTime is a flag for an instant: a timestamp, or a length of time ago. It is zero unless given.
type pastTime struct{ time.Time }

const pastTimeHelp = "a timestamp such as 2030-01-31T09:00:00Z, or how long ago, such as 10m or 2d"

func (p *pastTime) Type() string { return "time" }

func (p *pastTime) String() string {
	if p.IsZero() {
		return ""
	}
	return exactly(p.Time)
}

func (p *pastTime) Set(text string) error {
	at, err := time.Parse(time.RFC3339Nano, text)
	if ago, notSpan := timespan.Parse(strings.TrimSuffix(text, " ago")); notSpan == nil && ago > 0 {
		at, err = time.Now().Add(-ago), nil
	}
	if err != nil || at.Unix() <= 0 {
		return errors.New("give " + pastTimeHelp)
	}
	p.Time = at.Truncate(time.Microsecond)
	return nil
}

// exactly formats a time so that a pastTime reads the same one.
func exactly(t time.Time) string { return hlc.FromTime(t).RFC3339() }

// addReadTime adds a flag that no variable sets, since old data would then pass for new.
func addReadTime(cmd *cobra.Command, at *pastTime) {
	cmd.Flags().Var(at, "read-time", "read the data as it was at this `time`: "+pastTimeHelp)
	if cmd.Annotations == nil {
		cmd.Annotations = map[string]string{}
	}
	cmd.Annotations[flagsOnly] += " read-time"
}
