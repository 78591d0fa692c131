package dberr

import (
	"encoding/json"
	"errors"
	"fmt"
	"testing"
)

func TestSentinelsAreKnownByCodeAlone(t *testing.T) {
	sentinel := Sentinel(Unavailable, "test.busy", "busy")
	sent, err := json.Marshal(From(fmt.Errorf("ask a node: %w", sentinel)))
	received := new(Error)
	if err := errors.Join(err, json.Unmarshal(sent, received)); err != nil {
		t.Fatal(err)
	}
	for name, c := range map[string]struct {
		err, target error
		want        bool
	}{
		"wrapped and sent": {received, sentinel, true},
		"reworded":         {Sentinel(Unavailable, "test.busy", "occupied"), sentinel, true},
		"with details":     {sentinel.WithDetails(map[string]string{"slot": "7"}), sentinel, true},
		"the same text":    {New(Unavailable, "busy"), sentinel, false},
		"another code":     {Sentinel(Unavailable, "test.idle", "busy"), sentinel, false},
		"two with no code": {New(Unavailable, "busy"), New(Unavailable, "busy"), false},
	} {
		if got := errors.Is(c.err, c.target); got != c.want {
			t.Errorf("%s: errors.Is = %t", name, got)
		}
	}
}
