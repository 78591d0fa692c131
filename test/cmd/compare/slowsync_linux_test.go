package main

import (
	"log"
	"os"
	"os/exec"
	"testing"
	"time"
)

// TestMain lets the test binary stand in for the program, which runs itself to slow syncs.
func TestMain(m *testing.M) {
	if len(os.Args) > 2 && os.Args[1] == slowSyncsCommand {
		log.Fatal(slowSyncs(os.Args[2], os.Args[3:]))
	}
	m.Run()
}

func TestEverySyncIsHeldBack(t *testing.T) {
	const delay = 200 * time.Millisecond
	dir := t.TempDir()
	shell, err := withSlowSyncs("/bin/sh", delay, dir)
	if err != nil {
		t.Fatal(err)
	}
	began := time.Now()
	if output, err := exec.Command(shell, "-c", `sync "$0" && sync -d "$0"`, dir).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	if took := time.Since(began); took < 2*delay {
		t.Errorf("an fsync and an fdatasync took only %v", took)
	}
}
