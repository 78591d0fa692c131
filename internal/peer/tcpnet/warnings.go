package tcpnet

import (
	"sync"
	"time"
)

const (
	warningPeriod = 5 * time.Minute
	maxWarnings   = 64
)

// warnings remembers what was logged in this period. A peer that is refused
// tries again for ever, and the log should say so once.
type warnings struct {
	mu     sync.Mutex
	since  time.Time
	logged map[[2]string]bool
}

func (n *Network) warn(message, who string, cause error) {
	w, key := &n.warnings, [2]string{message, who}
	w.mu.Lock()
	defer w.mu.Unlock()
	if time.Since(w.since) > warningPeriod {
		w.since, w.logged = time.Now(), map[[2]string]bool{}
	}
	if !w.logged[key] && len(w.logged) < maxWarnings && n.closing.Err() == nil {
		w.logged[key] = true
		n.log.Warn(message, "peer", who, "cause", cause)
	}
}
