package placement

import (
	"math"
	"strings"
	"testing"
)

func TestReplicationFactor(t *testing.T) {
	const refused = 0
	for _, c := range []struct{ founders, asked, want int }{
		{1, 0, 1}, {3, 0, 3}, {5, 0, 3}, {0, 0, 3}, {5, 5, 5}, {2, 1, 1}, {2, 0, refused}, {3, 5, refused}, {3, 2, refused}, {-1, 0, refused},
	} {
		if got, err := Factor(c.founders, c.asked); got != c.want || (err != nil) != (c.want == refused) {
			t.Errorf("%+v: got %d, with %v", c, got, err)
		}
	}
}

func TestSettingsOutOfRangeAreRefusedByTheirFlag(t *testing.T) {
	if err := DefaultSettings().Validate(); err != nil {
		t.Error(err)
	}
	for flag, s := range map[string]Settings{"--group-commit-rate": {CommitRate: math.NaN(), CommitBurst: 1}, "--group-commit-burst": {}} {
		if err := s.Validate(); err == nil || !strings.Contains(err.Error(), flag) {
			t.Errorf("%+v gave %v", s, err)
		}
	}
}
