//go:build !cgo

package main

func tuneAllocator() {}
