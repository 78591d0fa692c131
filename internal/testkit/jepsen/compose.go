package jepsen

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/kindred-db/kindred/internal/peer/shaped"
	"github.com/kindred-db/kindred/internal/testkit/jepsen/compose"
	"github.com/kindred-db/kindred/internal/testkit/nemesis"
	"github.com/kindred-db/kindred/internal/testkit/procs"
)

// composeTarget runs the ordinary image, which has no fault controls, so it can do only what Docker can.
type composeTarget struct {
	settings Settings
	project  *compose.Project
}

func newComposeTarget(s Settings) (*composeTarget, error) {
	if s.Nodes != len(compose.Services) {
		return nil, fmt.Errorf("the compose cluster has %d nodes, not %d", len(compose.Services), s.Nodes)
	}
	return &composeTarget{settings: s}, nil
}

func (t *composeTarget) powers() nemesis.Powers {
	return nemesis.Kill | nemesis.Freeze | nemesis.Isolate
}

func (t *composeTarget) build(ctx context.Context, _ string) (err error) {
	if t.project, err = compose.Open(ctx); err != nil {
		return err
	}
	_, err = t.project.Run(ctx, "build")
	return err
}

func (t *composeTarget) start(ctx context.Context, dir string) (*cluster, error) {
	ports, err := procs.ClaimPorts()
	if err != nil {
		return nil, err
	}
	// A project and ports of its own keep it clear of the user's cluster, and of other runs.
	c := &cluster{}
	project := t.project.With(
		fmt.Sprintf("COMPOSE_PROJECT_NAME=kindred-jepsen-%d", os.Getpid()),
		"KINDRED_MODE="+t.settings.Mode,
		"KINDRED_CONCURRENCY="+t.settings.concurrency(),
		"KINDRED_LINK_DELAY="+t.settings.LinkDelay.String(),
		fmt.Sprint("KINDRED_GROUP_COMMIT_RATE=", t.settings.CommitRate),
	)
	for i, service := range compose.Services {
		c.addrs = append(c.addrs, ports.Addr(i+1))
		project = project.With(fmt.Sprintf("%s_ADDR=%s", strings.ToUpper(service), c.addrs[i]))
	}
	c.stop = func(bool) error {
		defer ports.Release()
		ctx := context.WithoutCancel(ctx)
		healErr := project.Heal(ctx)
		logs, logsErr := project.Run(ctx, "logs", "--no-color")
		_, downErr := project.Run(ctx, "down", "--volumes")
		return errors.Join(healErr, logsErr, downErr, os.WriteFile(filepath.Join(dir, "nodes.log"), []byte(logs), 0o600))
	}
	if _, err := project.Run(ctx, "up", "--detach", "--no-build", "--wait"); err != nil {
		return nil, errors.Join(err, c.stop(false))
	}
	for i, service := range compose.Services {
		container, err := project.Container(ctx, service)
		if err != nil {
			return nil, errors.Join(err, c.stop(false))
		}
		c.nodes = append(c.nodes, composeNode{container, i})
	}
	return c, nil
}

type composeNode struct {
	*compose.Container
	index int
}

func (n composeNode) Surround(ctx context.Context, s nemesis.Surroundings) error {
	toPeers := slices.Concat(s.Links[:n.index], s.Links[n.index+1:])
	if slices.ContainsFunc(toPeers, func(link shaped.Fault) bool { return link != shaped.Cut }) {
		return n.Rejoin(ctx)
	}
	return n.Isolate(ctx)
}
