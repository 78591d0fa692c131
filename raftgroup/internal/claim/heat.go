package claim

import "time"

// If all the readers of a hot key shared it, and then all asked to write, all but one would abort.
// So a reader waits for a while behind another. How long depends on what the key's earlier readers went on to do.

// heat remembers that for the keys that have lately been contended. The zero value knows of none.
type heat struct{ recent, older map[Key]int8 }

const (
	// heatKeys is how many keys a generation has.
	heatKeys = 8192
	// hottest is how many readers in a row must leave a key unwritten for it to be shared again.
	hottest = 8
)

func (h *heat) of(key Key) int8 {
	if score, known := h.recent[key]; known {
		return score
	}
	return h.older[key]
}

func (h *heat) set(key Key, score int8) {
	if h.recent == nil || len(h.recent) >= heatKeys {
		h.recent, h.older = map[Key]int8{}, h.recent
	}
	h.recent[key] = score
}

func (h *heat) noteWritten(key Key) { h.set(key, hottest) }

func (h *heat) noteOnlyRead(key Key) { h.set(key, max(h.of(key)-1, -1)) }

// readerWait is for how long after a reader has claimed a key the next one waits behind it.
// It is bounded, since the first may be waiting for the second in its client.
func (h *heat) readerWait(key Key, shared bool) time.Duration {
	switch score := h.of(key); {
	case score > 0:
		return 2 * time.Second
	case score < 0 || shared:
		return 0
	}
	return 250 * time.Millisecond
}
