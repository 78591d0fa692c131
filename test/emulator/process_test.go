// Package emulator_test runs kindred emulator, dev and their kin as real processes.
package emulator_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"cloud.google.com/go/datastore"

	"github.com/kindred-db/kindred/internal/client/dial"
	"github.com/kindred-db/kindred/internal/testkit/procs"
)

var binary string

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "kindred")
	if err == nil {
		binary, err = procs.Build(context.Background(), dir)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	defer os.RemoveAll(dir)
	m.Run()
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// user runs commands with a home directory of their own.
type user struct {
	testing.TB
	home string
}

func newUser(t testing.TB) user { return user{t, t.TempDir()} }

func (u user) command(args ...string) *exec.Cmd {
	cmd := exec.CommandContext(u.Context(), binary, args...)
	cmd.Dir, cmd.Env = u.home, []string{"HOME=" + u.home, "AppData=" + u.home, "SystemRoot=" + os.Getenv("SystemRoot")}
	return cmd
}

// run returns a command's output and exit status.
func (u user) run(args ...string) (string, int) {
	cmd := u.command(args...)
	out, _ := cmd.CombinedOutput() // The status says how it went.
	return string(out), cmd.ProcessState.ExitCode()
}

type process struct {
	testing.TB
	cmd *exec.Cmd
	// banner is what it printed on starting.
	banner, addr string
}

var exportLine = regexp.MustCompile(`export DATASTORE_EMULATOR_HOST=(\S+)`)

// start returns once the process has printed its last line of greeting.
func (u user) start(args ...string) *process {
	u.Helper()
	p := &process{TB: u.TB, cmd: u.command(args...)}
	p.cmd.Stderr = u.Output()
	out, err := p.cmd.StdoutPipe()
	must(u, err)
	must(u, p.cmd.Start())
	u.Cleanup(p.kill)
	for lines := bufio.NewScanner(out); lines.Scan(); {
		p.banner += lines.Text() + "\n"
		if strings.Contains(p.banner, "is now running") || strings.Contains(p.banner, "Ctrl-C") {
			p.addr = exportLine.FindStringSubmatch(p.banner)[1]
			return p
		}
	}
	u.Fatalf("kindred %v ended, having printed %q", args, p.banner)
	return nil
}

func (u user) emulator(flags ...string) *process {
	u.Helper()
	return u.start(append([]string{"emulator", "--host-port", "127.0.0.1:0"}, flags...)...)
}

func (p *process) kill() {
	// Either fails only if the process has ended.
	_ = p.cmd.Process.Kill()
	_ = p.cmd.Wait()
}

func (p *process) client(project string) *datastore.Client {
	client, err := dial.Client(p.Context(), p.addr, project)
	must(p, err)
	p.Cleanup(func() { _ = client.Close() })
	return client
}

// want makes an HTTP request, and checks the status and a part of the answer.
func (p *process) want(request, body string, status int, part string) {
	p.Helper()
	method, path, _ := strings.Cut(request, " ")
	req, err := http.NewRequestWithContext(p.Context(), method, "http://"+p.addr+path, strings.NewReader(body))
	must(p, err)
	resp, err := http.DefaultClient.Do(req)
	must(p, err)
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	must(p, err)
	if resp.StatusCode != status || !strings.Contains(string(text), part) {
		p.Fatalf("%s %s: %s %s; want %d and %q", request, body, resp.Status, text, status, part)
	}
}

func (p *process) control(name, body string) {
	p.Helper()
	p.want("POST /kindred/v1/test/"+name, body, http.StatusOK, "{}")
}

type note struct{ A, B int }

func put(t testing.TB, client *datastore.Client, names ...string) error {
	keys := make([]*datastore.Key, len(names))
	for i, name := range names {
		keys[i] = datastore.NameKey("Note", name, nil)
	}
	_, err := client.PutMulti(t.Context(), keys, make([]note, len(keys)))
	return err
}

// wantNotes checks the names that a global query finds.
func wantNotes(t testing.TB, client *datastore.Client, want string) {
	t.Helper()
	keys, err := client.GetAll(t.Context(), datastore.NewQuery("Note").KeysOnly(), nil)
	var got string
	for _, key := range keys {
		got += key.Name
	}
	if err != nil || got != want {
		t.Fatalf("a global query finds %q, %v; want %q", got, err, want)
	}
}
