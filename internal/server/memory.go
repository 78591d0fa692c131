package server

import (
	"os"
	"runtime/debug"

	"github.com/kindred-db/kindred/internal/kv"
)

// processMemory is what a node with the default cache stays within, as long as its live data leaves the collector the choice.
const processMemory = 1 << 30

// LimitMemory tunes Go's collector for a process that runs one node: lazy while
// memory is plentiful, and eager near the limit. GOMEMLIMIT and GOGC take precedence.
func LimitMemory(cacheSize int64) {
	// The program's own pages, and the limit's softness.
	const slack = 192 << 20
	if os.Getenv("GOMEMLIMIT") == "" {
		heap := int64(processMemory - slack - kv.DefaultCacheSize)
		if storeInHeap {
			heap += cacheSize
		}
		debug.SetMemoryLimit(heap)
	}
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(400)
	}
}
