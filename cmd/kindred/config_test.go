package main

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/kindred-db/kindred/internal/opsapi"
)

func TestConfigChoosesTheConcurrency(t *testing.T) {
	p := newTypist(t)
	p.fails("kindred config --concurrency pessimistic", "needs --mode firestore")
	p.fails("kindred config --concurrency hopeful", "neither pessimistic nor optimistic")
	p.prints("kindred config --mode firestore", "pessimistic")
	p.prints("kindred status", "firestore mode, pessimistic concurrency")
	p.prints("kindred config --concurrency optimistic", "optimistic")
	p.prints("kindred config --mode firestore", "optimistic")
	p.prints("kindred config --concurrency pessimistic", "pessimistic")
	p.prints("kindred config --mode classic", "optimistic")
	p.prints("kindred config --mode firestore --concurrency optimistic", "optimistic")
}

func TestConfigSetsHowLongHistoryIsKept(t *testing.T) {
	p := newTypist(t)
	for _, wrong := range []string{"59m", "36d", "0", "week"} {
		p.fails("kindred config --history "+wrong, "from 1h to 35d")
	}
	p.fails("kindred dev --history 10s", "--history is 10s")
	p.prints("kindred status", "History: kept for 1h, readable from 20")
	p.prints("kindred config --history 168h", "7d")
	p.prints("kindred config --mode firestore", "7d")
	p.prints("kindred status", "History: kept for 7d")
	p.prints("kindred backup kept", "Saved")
	p.prints("kindred config --history 1h", "1h")
	restored := time.Now().Truncate(time.Second)
	p.prints("kindred restore kept", "Restored")
	var status opsapi.Status
	if err := json.Unmarshal([]byte(p.prints("kindred status --json", "")), &status); err != nil || status.EarliestRead.Before(restored) {
		t.Errorf("after a restore at %v, the earliest read is at %v, %v", restored, status.EarliestRead, err)
	}
	p.prints("kindred config", "7d")
}
