package read

import (
	"testing"

	"github.com/kindred-db/kindred/internal/testkit/codectest"
	"github.com/kindred-db/kindred/raftgroup/internal/frame"
)

func FuzzProbe(f *testing.F) {
	codectest.Wire[Probe]().Fuzz(f, map[string]Probe{
		"01 00 00":              {Read: 1},
		"ac02 01 01 02 0167 07": {Read: 300, Timed: true, Groups: []Question{{2, frame.Address{Group: "g", Epoch: 7}}}},
	})
}

func FuzzReply(f *testing.F) {
	codectest.Wire[Reply]().Fuzz(f, map[string]Reply{
		"ac02 e807 09 01 02 07 05 03 01 00 0508 0406": {Read: 300, Clock: 1000, LayoutVersion: 9, Groups: []Answer{
			{Number: 2, Epoch: 7, Report: Report{Term: 5, Lead: 3, Leads: true, Last: at(5, 8), Applied: at(4, 6)}},
		}},
	})
}

func FuzzPoll(f *testing.F) { codectest.Wire[Poll]().Fuzz(f, map[string]Poll{"ac02": {300}}) }

func FuzzPollReply(f *testing.F) {
	codectest.Wire[PollReply]().Fuzz(f, map[string]PollReply{
		"e807 0167 0508 0406": {Clock: 1000, Groups: []Unfinished{{ID: "g", Last: at(5, 8), Applied: at(4, 6)}}},
	})
}
