package raftgroup_test

import (
	"testing"

	"github.com/kindred-db/kindred/internal/testkit/codectest"
	"github.com/kindred-db/kindred/raftgroup"
)

func FuzzInspection(f *testing.F) {
	codectest.Wire[raftgroup.Inspection]().Fuzz(f, map[string]raftgroup.Inspection{
		"0509 01 05 02 03 00 0408 00 00 00 73": {
			Last: raftgroup.Position{Term: 5, Index: 9}, Awake: true,
			Record: raftgroup.Record{Term: 5, Vote: 2, Lead: 3, Applied: raftgroup.Position{Term: 4, Index: 8}, State: []byte("s")},
		},
	})
}
