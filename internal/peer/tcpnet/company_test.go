package tcpnet

import (
	"testing"
	"time"
)

func TestAFrameWaitsForCompanyOnlyWhileThatPays(t *testing.T) {
	var c company
	now := time.Unix(1, 0)
	waitsInVain := func() (frames int) {
		for ; frames < 100; frames++ {
			if now = now.Add(time.Millisecond); !c.expected(now) {
				break
			}
			c.wrote(1, now)
		}
		return frames
	}
	c.wrote(1, now)
	if !c.expected(now.Add(burstGap)) {
		t.Error("a frame in a burst does not wait")
	}
	if got := waitsInVain(); got != 0 {
		t.Errorf("on a quiet link %d frames waited", got)
	}
	c.wrote(2, now)
	if got := waitsInVain(); got != patience {
		t.Errorf("after a shared write %d lone frames waited, want %d", got, patience)
	}
}
