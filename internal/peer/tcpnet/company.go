package tcpnet

import "time"

const (
	// A frame that follows a write within burstGap is probably not the last.
	burstGap = 20 * time.Microsecond
	// patience is how many frames in a row may wait in vain before a link writes at once again.
	patience = 8
)

// company decides whether a link's next frame waits for others to share its system call. It waits only for the
// tasks that are ready to run, but even that costs a hand-off, which a quiet link should not pay.
type company struct {
	lastWrite time.Time
	// tries is how many more frames will wait because others lately found company.
	tries int
}

func (c *company) expected(now time.Time) bool {
	return c.tries > 0 || now.Sub(c.lastWrite) <= burstGap
}

func (c *company) wrote(frames int, now time.Time) {
	c.lastWrite = now
	if frames > 1 {
		c.tries = patience
	} else if c.tries > 0 {
		c.tries--
	}
}
