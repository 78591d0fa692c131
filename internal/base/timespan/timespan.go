// Package timespan reads and writes lengths of time as people give them, which may be in days.
package timespan

import (
	"errors"
	"strconv"
	"strings"
	"time"
)

// Day is 24 hours, whatever the calendar says.
const Day = 24 * time.Hour

// Parse reads a whole number of days, such as 7d, or else what time.ParseDuration does. It refuses a negative length.
func Parse(text string) (time.Duration, error) {
	const longestDays = 36500
	d, err := time.ParseDuration(text)
	if count, inDays := strings.CutSuffix(text, "d"); inDays {
		var days uint64
		days, err = strconv.ParseUint(count, 10, 16)
		d = time.Duration(min(days, longestDays)) * Day
	}
	if err != nil || d < 0 {
		return 0, errors.New("give a length of time such as 90d, 12h or 30m")
	}
	return d, nil
}

// Format returns a short text that Parse reads as d.
func Format(d time.Duration) string {
	switch {
	case d <= 0 || d%time.Minute != 0:
		return d.String()
	case d%Day == 0:
		return strconv.FormatInt(int64(d/Day), 10) + "d"
	case d%time.Hour == 0:
		return strings.TrimSuffix(d.String(), "0m0s")
	}
	return strings.TrimSuffix(d.String(), "0s")
}
