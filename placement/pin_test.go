package placement

import (
	"errors"
	"testing"
	"time"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/base/hlc"
)

func TestAPinIsWrittenOnlyWhenItsTimeOrItsRenewalIsOld(t *testing.T) {
	const at = hlc.Timestamp(1)
	c := &Catalog{}
	for _, step := range []struct {
		after time.Duration
		want  bool
	}{{renewAfter / 2, false}, {renewAfter, true}, {renewAfter * 3 / 2, false}, {2 * renewAfter, true}} {
		pin := Pin{At: at, Renewed: at.Add(step.after)}
		if c.NeedsPin(pin) != step.want || step.want && (c.AddPin(pin) != nil || len(c.Pins) != 1) {
			t.Errorf("after %v a pin is wanted: %v; the pins are %v", step.after, step.want, c.Pins)
		}
	}
}

func TestOneProjectsPinsStopNobodyElses(t *testing.T) {
	c := &Catalog{}
	for i := range hlc.Timestamp(maxPinsOfProject + 1) {
		if err := c.AddPin(Pin{At: i, Project: "p"}); dberr.Is(err, dberr.Exhausted) != (i == maxPinsOfProject) {
			t.Errorf("pin %d gave %v", i, err)
		}
	}
	if err := errors.Join(c.AddPin(Pin{Project: "q"}), c.AddPin(Pin{})); err != nil {
		t.Error(err)
	}
	if err := c.AddPin(Pin{Project: "p", Renewed: hlc.Timestamp(1).Add(PinTime)}); err != nil || len(c.Pins) != 1 {
		t.Errorf("once the others have lapsed, got %v and %v", err, c.Pins)
	}
}
