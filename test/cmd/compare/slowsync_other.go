//go:build !linux

package main

func slowSyncs(string, []string) error { return errNoSlowSyncs }
