package txn

import (
	"testing"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/raftgroup"
	"github.com/kindred-db/kindred/replica"
)

// told is what an error promises a client.
func told(err error) string {
	switch {
	case err == nil:
		return ""
	case isUndecided(err):
		return "undecided"
	case dberr.From(err).Reason != "":
		return dberr.From(err).Reason
	}
	return err.Error()
}

var (
	errRefused = dberr.New(dberr.Invalid, "refused")
	errLost    = dberr.New(dberr.Unavailable, "lost")
)

func answered(status replica.Status, at hlc.Timestamp) *part {
	return &part{group: RegisterKey("g"), sent: true, result: replica.Result{Status: status, At: at, Failure: errRefused}}
}

func TestNextStepOfACommitInOnePhase(t *testing.T) {
	fenced := func(p *part) *part {
		p.command.Op = replica.OpFence
		return p
	}
	for name, c := range map[string]struct {
		part                    *part
		renewable, anyCommitted bool
		step                    step
		told                    string
	}{
		"committed":                  {part: answered(replica.Committed, 1), step: stepDone},
		"conflict":                   {part: answered(replica.Aborted, 0), renewable: true, step: stepFail, told: "CONFLICT"},
		"refused mutation":           {part: answered(replica.Failed, 0), step: stepFail, told: "refused"},
		"blocked":                    {part: answered(replica.Blocked, 0), step: stepGiveWay},
		"forgotten":                  {part: answered(replica.Forgotten, 0), step: stepFail, told: "undecided"},
		"collided":                   {part: answered(replica.Collided, 0), renewable: true, step: stepRenew},
		"collided in a transaction":  {part: answered(replica.Collided, 0), step: stepFail, told: "CONFLICT"},
		"never sent":                 {part: &part{err: errLost}, step: stepFail, told: "lost"},
		"sent and not answered":      {part: &part{err: errLost, sent: true}, step: stepFail, told: "undecided"},
		"no turn":                    {part: &part{err: raftgroup.ErrOutOfTurns, sent: true}, step: stepFence},
		"no turn, too late to abort": {part: &part{err: raftgroup.ErrOutOfTurns, sent: true}, anyCommitted: true, step: stepResend},
		"the fence came first":       {part: fenced(answered(replica.Aborted, 0)), renewable: true, step: stepFail, told: "GROUP_COMMIT_RATE"},
		"the fence came second":      {part: fenced(answered(replica.Committed, 1)), step: stepDone},
		"the fence is not answered":  {part: fenced(&part{err: errLost, sent: true}), step: stepFail, told: "undecided"},
		"fenced, too late to abort":  {part: fenced(answered(replica.Aborted, 0)), renewable: true, anyCommitted: true, step: stepRenew},
	} {
		m := &commit{renewable: c.renewable}
		if step, err := m.next(c.part, c.anyCommitted); step != c.step || told(err) != c.told {
			t.Errorf("%s: got step %d and %q, want %d and %q", name, step, told(err), c.step, c.told)
		}
	}
}

func TestACommitThatMayBePartlyWrittenIsNotAborted(t *testing.T) {
	conflict, doubt := errConflict(RegisterKey("g")), errUndecided(errLost, false)
	for name, c := range map[string]struct {
		failures     []error
		anyCommitted bool
		want         dberr.Kind
	}{
		"both refused": {[]error{conflict, conflict}, false, dberr.Aborted},
		"one written":  {[]error{conflict}, true, dberr.Unknown},
		"one in doubt": {[]error{conflict, doubt}, false, dberr.Unknown},
	} {
		m := &commit{parts: make([]*part, 2)}
		if err := m.overall(c.failures, c.anyCommitted); !dberr.Is(err, c.want) {
			t.Errorf("%s: got %v, want %v", name, err, c.want)
		}
	}
}

func TestAClientIsAskedToResendOnlyWhatCanBeRecognised(t *testing.T) {
	for recognisable, want := range map[bool]dberr.Kind{true: dberr.Unavailable, false: dberr.Unknown} {
		if err := errUndecided(raftgroup.ErrUnreachable, recognisable); !dberr.Is(err, want) {
			t.Errorf("recognisable %v: got %v, want %v", recognisable, dberr.From(err).Kind, want)
		}
	}
}

func TestOutcomeOfARoundOfPrepares(t *testing.T) {
	prepared, blocked := answered(replica.Prepared, 5), answered(replica.Blocked, 0)
	aborted, silent := answered(replica.Aborted, 0), &part{err: errLost, sent: true}
	for name, c := range map[string]struct {
		parts  []*part
		at     hlc.Timestamp
		resend int
		told   string
	}{
		"all prepared":                    {parts: []*part{prepared, answered(replica.Prepared, 9), prepared}, at: 9},
		"committed by recovery":           {parts: []*part{prepared, answered(replica.Committed, 7)}, at: 7},
		"committed, with results to come": {parts: []*part{blocked, answered(replica.Committed, 7)}, resend: 1},
		"one blocked":                     {parts: []*part{prepared, blocked}, resend: 1},
		"one refused":                     {parts: []*part{prepared, aborted}, told: "CONFLICT"},
		"a refusal ends any doubt":        {parts: []*part{silent, aborted}, told: "CONFLICT"},
		"a failure explains an abort":     {parts: []*part{aborted, answered(replica.Failed, 0)}, told: "refused"},
		"one not answered":                {parts: []*part{prepared, silent}, told: "undecided"},
		"one blocked, one not answered":   {parts: []*part{blocked, silent}, told: "undecided"},
		"one forgotten":                   {parts: []*part{prepared, answered(replica.Forgotten, 0)}, told: "undecided"},
		"one never sent":                  {parts: []*part{silent, {err: errLost}}, told: "lost"},
	} {
		at, resend, err := new(commit).afterPrepares(c.parts, c.parts)
		if at != c.at || len(resend) != c.resend || told(err) != c.told {
			t.Errorf("%s: got time %d, %d to resend and %q; want %d, %d and %q", name, at, len(resend), told(err), c.at, c.resend, c.told)
		}
	}
}

// Recovery has only the verdict to go by.
func TestNoVerdictWhileAPrepareIsMissing(t *testing.T) {
	for _, missing := range []replica.Status{0, replica.Blocked, replica.Forgotten} {
		if at, refused := verdict([]*part{answered(replica.Prepared, 5), answered(missing, 0)}); at != 0 || refused != nil {
			t.Errorf("with status %d, got time %d and refusal %v", missing, at, refused)
		}
	}
}
