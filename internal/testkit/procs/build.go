package procs

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
)

const mainPackage = "github.com/kindred-db/kindred/cmd/kindred"

// Build compiles kindred into dir with the given build tags, and returns the
// binary's path. The working directory must be inside the module.
func Build(ctx context.Context, dir string, tags ...string) (string, error) {
	binary := filepath.Join(dir, "kindred")
	if runtime.GOOS == "windows" {
		binary += ".exe"
	}
	build := exec.CommandContext(ctx, "go", "build", "-tags", strings.Join(tags, ","), "-o", binary, mainPackage)
	if output, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build kindred: %w\n%s", err, output)
	}
	return binary, nil
}
