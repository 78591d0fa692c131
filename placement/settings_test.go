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
	for flag, s := range map[string]Settings{
		"--group-commit-rate":  {CommitRate: math.NaN(), CommitBurst: 1},
		"--group-commit-burst": {},
		"--concurrency":        {Concurrency: Pessimistic, CommitBurst: 1},
	} {
		if err := s.Validate(); err == nil || !strings.Contains(err.Error(), flag) {
			t.Errorf("%+v gave %v", s, err)
		}
	}
}

func TestASwitchOfModeChoosesTheConcurrency(t *testing.T) {
	classic, optimistic, pessimistic := DefaultSettings(), DefaultSettings(), DefaultSettings()
	optimistic.Mode = Firestore
	pessimistic.Mode, pessimistic.Concurrency = Firestore, Pessimistic
	for name, c := range map[string]struct{ got, want Settings }{
		"into Firestore mode":        {classic.InMode(Firestore, nil), pessimistic},
		"into it, by choice":         {classic.InMode(Firestore, new(Optimistic)), optimistic},
		"in it already, optimistic":  {optimistic.InMode(Firestore, nil), optimistic},
		"in it already, pessimistic": {pessimistic.InMode(Firestore, nil), pessimistic},
		"within it":                  {optimistic.InMode(Firestore, new(Pessimistic)), pessimistic},
		"out of it":                  {pessimistic.InMode(Classic, nil), classic},
	} {
		if c.got != c.want || c.got.Rules().Locks != (c.want == pessimistic) {
			t.Errorf("%s: got %+v, with the rules %+v", name, c.got, c.got.Rules())
		}
	}
}

func TestACatalogThatNamesNoConcurrencyIsOptimistic(t *testing.T) {
	c, err := decodeCatalog([]byte(`{"Settings": {"Mode": "firestore"}}`))
	if err != nil || c.Settings.Rules() != (Rules{PerEntity: true, Snapshots: true}) {
		t.Errorf("got %+v, with %v", c, err)
	}
}
