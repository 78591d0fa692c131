package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"
)

// withSlowSyncs returns a program that is binary with a delay after each sync.
// The kernel stops a thread for no other system call, and strace stays out of the
// way as a grandchild, so that the process that we measure and kill is the store.
func withSlowSyncs(binary string, delay time.Duration, dir string) (string, error) {
	if delay == 0 {
		return binary, nil
	}
	if _, err := exec.LookPath("strace"); err != nil {
		return "", errors.New("--sync-delay needs strace on PATH, and so Linux")
	}
	script := fmt.Sprintf(`#!/bin/sh
exec strace -D -f -qq --seccomp-bpf -o /dev/null -e signal=none -e trace=fsync,fdatasync -e inject=fsync,fdatasync:delay_exit=%d '%s' "$@"
`, delay.Microseconds(), strings.ReplaceAll(binary, `'`, `'\''`))
	path := filepath.Join(dir, "slow-"+filepath.Base(binary))
	return path, os.WriteFile(path, []byte(script), 0o700)
}
