package wide

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

// command runs a subcommand of kindred against the first node.
func (s *session) command(ctx context.Context, args ...string) error {
	output, err := exec.CommandContext(ctx, s.Binary, append(args, "--addr", s.cluster.Node(0).Addr)...).CombinedOutput()
	if err != nil {
		return fmt.Errorf("kindred %s: %w\n%s", args[0], err, output)
	}
	return nil
}

func buildIndex(ctx context.Context, s *session, start func() error) error {
	file := filepath.Join(s.Dir, "index.yaml")
	const index = "indexes:\n- kind: Member\n  ancestor: yes\n  properties:\n  - name: n\n    direction: desc\n"
	if err := os.WriteFile(file, []byte(index), 0o600); err != nil {
		return err
	}
	if err := start(); err != nil {
		return err
	}
	return s.command(ctx, "indexes", "create", file)
}

func export(ctx context.Context, s *session, start func() error) error {
	if err := start(); err != nil {
		return err
	}
	return s.command(ctx, "export", "--project", project, "--kind", "Member", filepath.Join(s.Dir, "export"))
}

// catchUp times a node from its restart until it has what was written while it was away.
func catchUp(name string, missed *dataset) feature {
	return feature{name: name, items: missed.count, event: func(ctx context.Context, s *session, start func() error) error {
		away := s.cluster.Node(nodeCount - 1)
		if err := away.Stop(ctx); err != nil {
			return err
		}
		if err := s.load(ctx, missed); err != nil {
			return err
		}
		if err := away.Start(); err != nil {
			return err
		}
		if err := start(); err != nil {
			return err
		}
		if err := away.WaitReady(ctx); err != nil {
			return err
		}
		return s.command(ctx, "status", "--wait", "10m")
	}}
}
