package server

import (
	"os"
	"runtime/debug"
)

// processMemory is what a node stays within, as long as its live data leaves the collector the choice.
const processMemory = 1 << 30

// LimitMemory tunes Go's collector for a process that runs one node: lazy while
// memory is plentiful, and eager near the limit. GOMEMLIMIT and GOGC take precedence.
func LimitMemory() {
	// The program's own pages, and the limit's softness.
	const slack = 192 << 20
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(processMemory - slack - outsideHeap)
	}
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(400)
	}
}
