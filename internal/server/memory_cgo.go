//go:build cgo

package server

/*
#include <stdlib.h>
#ifdef __GLIBC__
#include <malloc.h>
static void mapLargeBlocks(void) { mallopt(M_MMAP_THRESHOLD, 128 << 10); }
#else
static void mapLargeBlocks(void) {}
#endif
*/
import "C"

// With cgo, Pebble allocates its cache and buffers from C, where Go does not see them.
const storeInHeap = false

// tuneAllocator has large blocks go back to the system when they are freed. Left alone, glibc
// comes to keep them, and a cache of large entities then takes half as much again as its size.
func tuneAllocator() { C.mapLargeBlocks() }
