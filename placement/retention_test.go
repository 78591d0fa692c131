package placement

import (
	"strings"
	"testing"
	"time"

	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/base/timespan"
)

func TestRetentionAsText(t *testing.T) {
	for given, want := range map[string]string{"1h": "1h", "168h": "7d", "35d": "35d", "36h": "36h", "90m": "1h30m", "3601s": "1h0m1s", "100m": "1h40m"} {
		var r Retention
		if err := r.UnmarshalText([]byte(given)); err != nil || r.Check(ShortestRetention) != nil || r.String() != want {
			t.Errorf("%s reads as %v, %v; want %s", given, r, err, want)
		}
	}
	for _, given := range []string{"", "0", "0d", "-2h", "59m", "36d", "7", "week", "1.5d"} {
		var r Retention
		err := r.UnmarshalText([]byte(given))
		if err == nil {
			err = r.Check(ShortestRetention)
		}
		if err == nil || !strings.Contains(err.Error(), given) {
			t.Errorf("%q gave %v", given, err)
		}
	}
}

func TestALongerHistoryClaimsNothingThatMayBeCollected(t *testing.T) {
	const week = 7 * timespan.Day
	var c Catalog
	start := hlc.Timestamp(0).Add(100 * timespan.Day)
	for _, step := range []struct{ now, history, earliest time.Duration }{
		{0, time.Hour, -time.Hour},
		{0, week, -time.Hour},
		{timespan.Day, week, -time.Hour},
		{timespan.Day, 2 * week, -time.Hour},
		{3 * week, 2 * week, week},
		{3 * week, time.Hour, 3*week - time.Hour},
		{3 * week, 2 * week, 3*week - time.Hour},
	} {
		c.ChangeSettings(Settings{History: Retention(step.history)}, start.Add(step.now))
		if got := c.EarliestRead(start.Add(step.now)).Sub(start); got != step.earliest {
			t.Errorf("%+v: the earliest read is at %v", step, got)
		}
	}
}
