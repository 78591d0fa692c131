package proposal

import (
	"testing"

	"github.com/kindred-db/kindred/internal/testkit/codectest"
	"github.com/kindred-db/kindred/raftgroup/internal/claim"
	"github.com/kindred-db/kindred/raftgroup/internal/raftlog"
)

func FuzzSubmission(f *testing.F) {
	codectest.Wire[Submission]().Fuzz(f, map[string]Submission{
		"ac02 01 01 00 09 00 026869": {ID: 300, Turn: WaitTurn, Insist: true, Begun: 9, Command: []byte("hi")},
		"01 03 00 01 00 00 00":       {ID: 1, Turn: ReturnTurn, Resent: true},
		"01 04 00 00 00 01 020304 05 06 02 0708 00": {ID: 1, Turn: ClaimOnly, Claim: &claim.Request{
			Kind: claim.Read, Owner: claim.Owner{Node: 2, ID: 3, Age: 4}, Try: 5, Patience: 6, Keys: []claim.Key{7, 8},
		}},
	})
}

func FuzzAnswer(f *testing.F) {
	codectest.Wire[Answer]().Fuzz(f, map[string]Answer{
		"ac02 01 00 0207 026869": {ID: 300, Verdict: Done, Position: raftlog.Position{Term: 2, Index: 7}, Result: []byte("hi")},
		"01 04 03 0000 00":       {ID: 1, Verdict: Redirect, Lead: 3},
		"01 05 00 0000 00":       {ID: 1, Verdict: GaveUp},
	})
}
