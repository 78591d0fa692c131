package main

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// paceHeap tunes Go's collector for a process that keeps its data in the heap. Left alone, it would run
// while the process starts, and later let garbage grow as large as the data. GOGC takes precedence.
func paceHeap() {
	if os.Getenv("GOGC") != "" {
		return
	}
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	debug.SetGCPercent(garbagePercent(live[0].Value.Uint64()))
	runtime.AddCleanup(new(*byte), func(struct{}) { paceHeap() }, struct{}{}) // After the next collection.
}

// garbagePercent allows some tens of megabytes of garbage, or a third of the live heap if that is more.
func garbagePercent(live uint64) int {
	const allowed, least, most = 64 << 20, 33, 400
	return int(min(max(100*allowed/max(live, 1), least), most))
}
