// Package compose does harm to the cluster of docker-compose.yml, and undoes it.
// It keeps no state: each action looks at the container first, and may be repeated.
package compose

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// Services lists the file's nodes.
var Services = []string{"n1", "n2", "n3"}

// peerNetwork is the only network that the nodes share, and carries nothing for clients.
const peerNetwork = "peers"

// Project is a Compose project of the module's docker-compose.yml.
type Project struct {
	command, env []string
}

// Open finds Compose, and the file in the module that holds the working directory.
// The project is the one that `docker compose up` would use there.
func Open(ctx context.Context) (*Project, error) {
	root, err := run(ctx, nil, "go", "list", "-m", "-f", "{{.Dir}}", "github.com/kindred-db/kindred")
	if err != nil {
		return nil, fmt.Errorf("run this inside a clone of Kindred: %w", err)
	}
	for _, command := range [][]string{{"docker", "compose"}, {"docker-compose"}} {
		if _, err := run(ctx, nil, append(command, "version")...); err == nil {
			return &Project{command: append(command, "--file", filepath.Join(root, "docker-compose.yml"))}, nil
		}
	}
	return nil, errors.New("neither `docker compose` nor `docker-compose` runs; install Docker Compose")
}

// With returns the project under further NAME=value variables.
func (p *Project) With(variables ...string) *Project {
	return &Project{p.command, slices.Concat(p.env, variables)}
}

// Run runs a Compose subcommand and returns its output.
func (p *Project) Run(ctx context.Context, args ...string) (string, error) {
	return run(ctx, p.env, slices.Concat(p.command, args)...)
}

func run(ctx context.Context, env []string, command ...string) (string, error) {
	cmd := exec.CommandContext(ctx, command[0], command[1:]...)
	var stderr bytes.Buffer
	cmd.Env, cmd.Stderr = append(os.Environ(), env...), &stderr
	output, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s%s", strings.Join(command, " "), err, output, bytes.TrimSpace(stderr.Bytes()))
	}
	return strings.TrimSpace(string(output)), nil
}

// Container finds the container of a service such as n1.
func (p *Project) Container(ctx context.Context, service string) (*Container, error) {
	id, err := p.Run(ctx, "ps", "--all", "--quiet", service)
	if err != nil {
		return nil, err
	}
	if id == "" {
		return nil, fmt.Errorf("%s has no container; run `docker compose up` first", service)
	}
	return &Container{id, service}, nil
}

// Heal reconnects, thaws and starts every node that needs it.
func (p *Project) Heal(ctx context.Context) (failures error) {
	for _, service := range Services {
		c, err := p.Container(ctx, service)
		if err != nil {
			return errors.Join(failures, err)
		}
		failures = errors.Join(failures, c.Thaw(ctx), c.Start(ctx))
	}
	return failures
}

// Container is one node.
type Container struct {
	id, service string
}

// facts is the part of `docker inspect` that matters here.
type facts struct {
	State struct {
		Running, Paused bool
		ExitCode        int
	}
	Config          struct{ Labels map[string]string }
	NetworkSettings struct{ Networks map[string]struct{} }
}

func (f facts) network() string {
	return f.Config.Labels["com.docker.compose.project"] + "_" + peerNetwork
}

func (f facts) joined() bool {
	_, joined := f.NetworkSettings.Networks[f.network()]
	return joined
}

func (c *Container) inspect(ctx context.Context) (f facts, err error) {
	text, err := run(ctx, nil, "docker", "inspect", "--format", "{{json .}}", c.id)
	if err == nil {
		err = json.Unmarshal([]byte(text), &f)
	}
	return f, err
}

// ensure runs the docker subcommand, if any, that decide finds needful.
func (c *Container) ensure(ctx context.Context, decide func(facts) (needed bool, args []string)) error {
	f, err := c.inspect(ctx)
	if needed, args := decide(f); err == nil && needed {
		_, err = run(ctx, nil, slices.Concat([]string{"docker"}, args, []string{c.id})...)
	}
	return err
}

// Kill ends the node with SIGKILL.
func (c *Container) Kill(ctx context.Context) error {
	return c.ensure(ctx, func(f facts) (bool, []string) { return f.State.Running, []string{"kill"} })
}

// Start runs the node, among its peers: it needs that network to resolve its own name.
func (c *Container) Start(ctx context.Context) error {
	if err := c.Rejoin(ctx); err != nil {
		return err
	}
	return c.ensure(ctx, func(f facts) (bool, []string) { return !f.State.Running, []string{"start"} })
}

// Freeze suspends the node.
func (c *Container) Freeze(ctx context.Context) error {
	return c.ensure(ctx, func(f facts) (bool, []string) { return !f.State.Paused, []string{"pause"} })
}

// Thaw resumes the node.
func (c *Container) Thaw(ctx context.Context) error {
	return c.ensure(ctx, func(f facts) (bool, []string) { return f.State.Paused, []string{"unpause"} })
}

// Isolate cuts the node from its peers. Clients still reach it.
func (c *Container) Isolate(ctx context.Context) error {
	return c.ensure(ctx, func(f facts) (bool, []string) { return f.joined(), []string{"network", "disconnect", f.network()} })
}

// Rejoin undoes Isolate.
func (c *Container) Rejoin(ctx context.Context) error {
	return c.ensure(ctx, func(f facts) (bool, []string) {
		return !f.joined(), []string{"network", "connect", "--alias", c.service + "." + peerNetwork, f.network()}
	})
}

// Crash describes the node's end, or returns nothing if it is running.
func (c *Container) Crash(ctx context.Context) (string, error) {
	f, err := c.inspect(ctx)
	if err != nil || f.State.Running {
		return "", err
	}
	log, err := exec.CommandContext(ctx, "docker", "logs", "--tail", "60", c.id).CombinedOutput()
	return fmt.Sprintf("%s ended by itself (exit status %d); its log ends:\n%s", c.service, f.State.ExitCode, log), err
}
