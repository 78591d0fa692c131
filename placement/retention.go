package placement

import (
	"cmp"
	"fmt"
	"time"

	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/base/timespan"
)

// Retention is how long a replaced version stays readable. Zero stands for an hour.
type Retention time.Duration

// The retentions that an operator may choose. A test may cut history shorter, down to a second.
const (
	ShortestRetention = Retention(time.Hour)
	LongestRetention  = Retention(35 * timespan.Day)
)

// Duration returns the retention as a length of time.
func (r Retention) Duration() time.Duration { return time.Duration(cmp.Or(r, ShortestRetention)) }

func (r Retention) String() string { return timespan.Format(r.Duration()) }

// MarshalText implements encoding.TextMarshaler.
func (r Retention) MarshalText() ([]byte, error) { return []byte(r.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (r *Retention) UnmarshalText(text []byte) error {
	d, err := timespan.Parse(string(text))
	if err != nil || d == 0 {
		return errRetention(fmt.Sprintf("%q", text))
	}
	*r = Retention(d)
	return nil
}

// Check refuses a retention that is under shortest, or over the longest.
func (r Retention) Check(shortest Retention) error {
	if d := Retention(r.Duration()); d < shortest || d > LongestRetention {
		return errRetention(r.String())
	}
	return nil
}

func errRetention(given string) error {
	return fmt.Errorf("--history is %s; give a length of time from %v to %v, such as 12h or 7d", given, ShortestRetention, LongestRetention)
}

// EarliestRead returns how far back a read that begins now may go. Only a pin keeps anything older.
func (c *Catalog) EarliestRead(now hlc.Timestamp) hlc.Timestamp {
	return max(now.Add(-c.Settings.History.Duration()), c.HistoryFrom, c.Floor)
}

// ChangeSettings puts other settings in force. A longer history grows from now on, since what was older may be gone.
func (c *Catalog) ChangeSettings(to Settings, now hlc.Timestamp) {
	if to.History.Duration() > c.Settings.History.Duration() {
		c.HistoryFrom = c.EarliestRead(now)
	}
	c.Settings = to
}
