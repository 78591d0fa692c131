package seatcopy

import (
	"testing"

	"github.com/kindred-db/kindred/internal/testkit/codectest"
	"github.com/kindred-db/kindred/raftgroup/internal/logstore"
	"github.com/kindred-db/kindred/raftgroup/internal/raftlog"
	"github.com/kindred-db/kindred/raftgroup/internal/seating"
)

func FuzzPageRequest(f *testing.F) {
	codectest.Wire[pageRequest]().Fuzz(f, map[string]pageRequest{
		"ac02 0163 0167 0168": {session: 300, cursor: []byte("c"), groups: []seating.GroupID{"g", "h"}},
	})
}

func FuzzListing(f *testing.F) {
	codectest.Wire[listing]().Fuzz(f, map[string]listing{
		"0168 01 01 0167 05 02 03 08 0409": {next: []byte("h"), busy: true, groups: []listed{
			{"g", logstore.Record{Term: 5, Vote: 2, Lead: 3, Owed: 1 << 3, Applied: raftlog.Position{Term: 4, Index: 9}}},
		}},
	})
}

func FuzzRowsPage(f *testing.F) {
	codectest.Wire[rowsPage]().Fuzz(f, map[string]rowsPage{
		"0163 00 0173 026869 00 00": {next: []byte("c"), pieces: []piece{{state: []byte("s"), rows: []byte("hi")}, {}}},
	})
}
