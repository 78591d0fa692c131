//go:build cgo

package main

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

// tuneAllocator has large blocks go back to the system when they are freed. With cgo the store's cache comes from the C library.
// Left alone, glibc comes to keep such blocks, and a cache of large entities then takes half as much again as its size.
func tuneAllocator() { C.mapLargeBlocks() }
