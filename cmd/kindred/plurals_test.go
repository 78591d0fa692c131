package main

import (
	"strings"
	"testing"

	"github.com/kindred-db/kindred/internal/opsapi"
)

func TestStatusCountsOneGroupInTheSingular(t *testing.T) {
	var s opsapi.Status
	s.Nodes = make([]opsapi.NodeStatus, 2)
	s.Nodes[0].Lag.Groups, s.Nodes[1].Lag.Groups = 1, 2
	var out strings.Builder
	noError(t, printStatus(&out, s))
	if !strings.Contains(out.String(), " 1 group ") || !strings.Contains(out.String(), " 2 groups ") {
		t.Errorf("printed\n%s", &out)
	}
}
