package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"time"
)

// slowSyncsCommand, followed by a delay and a command line, becomes that command with slow syncs.
const slowSyncsCommand = "slow-syncs"

var errNoSlowSyncs = errors.New("--sync-delay needs Linux 5.19 or later")

// withSlowSyncs returns a program that is binary, with a delay before each sync.
func withSlowSyncs(binary string, delay time.Duration, dir string) (string, error) {
	if delay == 0 {
		return binary, nil
	}
	if runtime.GOOS != "linux" {
		return "", errNoSlowSyncs
	}
	self, err := os.Executable()
	if err != nil {
		return "", err
	}
	quote := func(word string) string { return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'" }
	script := fmt.Sprintf("#!/bin/sh\nexec %s %s %v %s \"$@\"\n", quote(self), slowSyncsCommand, delay, quote(binary))
	path := filepath.Join(dir, "slow-"+filepath.Base(binary))
	return path, os.WriteFile(path, []byte(script), 0o700)
}
