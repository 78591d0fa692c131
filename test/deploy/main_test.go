//go:build linux

package deploy

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/kindred-db/kindred/internal/base/sched"
	"github.com/kindred-db/kindred/internal/testkit/manual"
	"github.com/kindred-db/kindred/internal/testkit/procs"
)

var (
	tools = flag.Bool("tools", false, "run the tests that need other programs than Go")
	long  = flag.Bool("long", false, "also run the longer drills, and fill small disks")

	// scratch outlasts the tests, for what they share.
	scratch string
	kindred = sync.OnceValues(func() (string, error) { return procs.Build(context.Background(), scratch) })
)

const (
	repository = "../.."
	// patience bounds each wait, so that a test that is stuck says where.
	patience = 5 * time.Minute
)

func TestMain(m *testing.M) {
	var err error
	code := 1
	if scratch, err = os.MkdirTemp("", "kindred-deploy-"); err == nil {
		code = m.Run()
	}
	if err = errors.Join(err, os.RemoveAll(scratch)); err != nil {
		fmt.Fprintln(os.Stderr, err)
		code = 1
	}
	os.Exit(code)
}

func needLong(t *testing.T) {
	if !*long {
		t.Skip("takes minutes; give -long")
	}
}

// desk is where an operator types: a directory with deploy/ in it, and kindred on the PATH.
type desk struct {
	*testing.T
	dir, binary string
	env         []string
}

func newDesk(t *testing.T) *desk {
	if !*tools {
		t.Skip("needs other programs; run scripts/deploy-test")
	}
	t.Parallel()
	d := &desk{T: t, dir: t.TempDir()}
	var err error
	d.binary, err = kindred()
	d.must(errors.Join(err, os.CopyFS(d.path("deploy"), os.DirFS(repository+"/deploy"))))
	// Nothing else is inherited, so no command can find a real cluster, remote or proxy.
	d.env = []string{"PATH=" + filepath.Dir(d.binary) + ":" + os.Getenv("PATH"), "HOME=" + d.dir}
	return d
}

func (d *desk) must(err error) {
	d.Helper()
	if err != nil {
		d.Fatal(err)
	}
}

func (d *desk) path(names ...string) string { return filepath.Join(d.dir, filepath.Join(names...)) }

func (d *desk) export(pairs ...string) { d.env = append(d.env, pairs...) }

func (d *desk) read(name string) string {
	d.Helper()
	text, err := os.ReadFile(d.path(name))
	d.must(err)
	return string(text)
}

func (d *desk) write(name, text string) {
	d.Helper()
	d.must(os.WriteFile(d.path(name), []byte(text), 0o600))
}

func (d *desk) command(ctx context.Context, script string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "bash", "-euc", script)
	cmd.Dir, cmd.Env = d.dir, d.env
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	return cmd
}

// try runs a script, and returns its standard output. An error has the rest.
func (d *desk) try(script string) (string, error) {
	ctx, cancel := context.WithTimeout(d.Context(), patience)
	defer cancel()
	var complaints strings.Builder
	cmd := d.command(ctx, script)
	cmd.Stderr = &complaints
	out, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%s\ngave %w: %s%s", script, err, out, &complaints)
	}
	return string(out), err
}

func (d *desk) run(script string) string {
	d.Helper()
	out, err := d.try(script)
	d.must(err)
	return out
}

// code returns the blocks of code under a heading of the docs.
func (d *desk) code(page, heading string) []string {
	d.Helper()
	return manual.Code(d, repository+"/docs/"+page, heading)
}

// serve runs one command until the test ends, with its output in NAME.log.
func (d *desk) serve(name, command string) {
	cmd := d.command(d.Context(), "exec >"+name+".log 2>&1; exec "+command)
	d.must(cmd.Start())
	d.Cleanup(func() {
		_ = cmd.Wait() // It has been killed.
		d.quoteOnFailure(name + ".log")
	})
}

func (d *desk) quoteOnFailure(log string) {
	const quoted = 3 << 10
	if d.Failed() {
		text := d.read(log)
		d.Logf("%s ends:\n%s", log, text[max(0, len(text)-quoted):])
	}
}

func (d *desk) await(condition func() error) {
	d.Helper()
	ctx, cancel := context.WithTimeout(d.Context(), patience)
	defer cancel()
	for err := condition(); err != nil; err = condition() {
		if sched.Sleep(ctx, sched.Real{}, 250*time.Millisecond) != nil {
			d.Fatal(err)
		}
	}
}

func (d *desk) claimPorts() procs.Ports {
	ports, err := procs.ClaimPorts()
	d.must(err)
	d.Cleanup(ports.Release)
	return ports
}

func portOf(addr string) string { return addr[strings.LastIndex(addr, ":")+1:] }
