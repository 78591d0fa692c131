package seatcopy

import (
	"testing"

	"github.com/kindred-db/kindred/internal/testkit/codectest"
	"github.com/kindred-db/kindred/raftgroup/internal/logstore"
	"github.com/kindred-db/kindred/raftgroup/internal/raftlog"
	"github.com/kindred-db/kindred/raftgroup/internal/transfer"
)

func FuzzRowsRequest(f *testing.F) {
	codectest.Wire[rowsRequest]().Fuzz(f, map[string]rowsRequest{
		"ac02 0167 0163 00 00": {session: 300, groups: []wantedRows{{"g", transfer.Want{Range: transfer.Range{Start: []byte("c")}}}}},
	})
}

func FuzzLogsRequest(f *testing.F) {
	codectest.Wire[logsRequest]().Fuzz(f, map[string]logsRequest{
		"ac02 0167 0409": {session: 300, groups: []wantedLog{{"g", raftlog.Position{Term: 4, Index: 9}}}},
	})
}

func FuzzLogsPage(f *testing.F) {
	codectest.Wire[logsPage]().Fuzz(f, map[string]logsPage{
		"01 01 04 026869": {busy: true, logs: [][]raftlog.Entry{{{Term: 4, Data: []byte("hi")}}}},
	})
}

func FuzzListing(f *testing.F) {
	codectest.Wire[listing]().Fuzz(f, map[string]listing{
		"0168 01 01 0167 05 02 03 08 0409 06": {next: []byte("h"), busy: true, groups: []listed{
			{"g", logstore.Record{Term: 5, Vote: 2, Lead: 3, Owed: 1 << 3, Applied: raftlog.Position{Term: 4, Index: 9}}, 6},
		}},
	})
}

func FuzzRowsPage(f *testing.F) {
	codectest.Wire[rowsPage]().Fuzz(f, map[string]rowsPage{
		"00 07 0173 0163 00": {pieces: []piece{{transfer.Summary{HistoryFrom: 7, State: []byte("s")}, transfer.Patch{End: []byte("c")}}}},
	})
}
