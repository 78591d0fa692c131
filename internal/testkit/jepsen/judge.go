package jepsen

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/kindred-db/kindred/internal/testkit/checker"
	"github.com/kindred-db/kindred/internal/testkit/history"
	"github.com/kindred-db/kindred/internal/testkit/jepsen/report"
)

// Recheck judges a saved history, and writes a report beside it. It fails unless the history is valid.
func Recheck(path string, limits checker.Limits, out io.Writer) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	h, err := history.Load(file)
	if err != nil {
		return fmt.Errorf("read %s: %w", path, err)
	}
	passed, err := judge(h, limits, strings.TrimSuffix(path, filepath.Ext(path))+".recheck.html", out)
	if err == nil && !passed {
		return fmt.Errorf("%s did not pass", path)
	}
	return err
}

func judge(h *history.History, limits checker.Limits, reportPath string, out io.Writer) (passed bool, err error) {
	verdict := checker.Check(h, limits)
	outcomes := map[history.Outcome]int{}
	for _, op := range h.Ops {
		outcomes[op.Outcome]++
	}
	fmt.Fprintf(out, "%s: %d ok, %d failed, %d unknown, %d faults: %s\n  %s\n",
		h.Workload, outcomes[history.OK], outcomes[history.Failed], outcomes[history.Unknown], len(h.Faults), verdict, reportPath)
	return verdict.Status == checker.Valid, save(reportPath, func(w io.Writer) error { return report.Write(w, h, verdict) })
}

func save(path string, write func(io.Writer) error) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	return errors.Join(write(file), file.Close())
}
