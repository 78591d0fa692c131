package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"
)

func TestAMissingFileIsNamedPlainly(t *testing.T) {
	p := newTypist(t)
	for line, flag := range map[string]string{
		"import": "", "restore": "", "backup verify": "", "indexes create": "",
		"dev --listen 127.0.0.1:0 --seed": "--seed: ", "dev --listen 127.0.0.1:0 --index-file": "--index-file: ",
		"status --token-file": "--token-file: ", "status --ca": "--ca: ", "token list --cluster-key": "--cluster-key: ",
	} {
		_, err := p.try("kindred " + line + " no/such")
		if want := flag + "no/such: no such file or directory"; err == nil || describe(err) != want {
			t.Errorf("%s gave %v, want %s", line, err, want)
		}
	}
	p.fails("kindred restore .", ". is a directory")
	if left, err := os.ReadDir("."); err != nil || len(left) > 0 {
		t.Errorf("files were left behind: %v, %v", left, err)
	}
}

func TestAMalformedAddressIsAUsageError(t *testing.T) {
	for _, line := range []string{"status", "ready", "get A,1", "export --project p -", "indexes list", "token list", "bench", "proxy"} {
		for _, addr := range []string{"127.0.0.1:x", "http://127.0.0.1:1", "[::1"} {
			_, err := execute(t.Context(), append(strings.Fields(line), "--addr", addr)...)
			if _, misused := errors.AsType[usageError](err); !misused || !strings.Contains(err.Error(), "HOST:PORT") {
				t.Errorf("%s --addr %s gave %v", line, addr, err)
			}
		}
	}
}

// stalled is input that never comes. It interrupts the command that waits for it.
type stalled struct {
	interrupt func()
	testOver  <-chan struct{}
}

func (s stalled) Read([]byte) (int, error) {
	s.interrupt()
	<-s.testOver
	return 0, io.EOF
}

func TestAnInterruptEndsTheWaitForInput(t *testing.T) {
	newTypist(t)
	interrupted := errors.New("interrupted")
	for _, line := range []string{"import -", "restore -", "backup verify -", "put -", "query --project p"} {
		ctx, cancel := context.WithCancelCause(t.Context())
		root, _ := newRoot()
		root.SetArgs(strings.Fields(line))
		root.SetIn(stalled{func() { cancel(interrupted) }, t.Context().Done()})
		if err := root.ExecuteContext(ctx); !errors.Is(err, interrupted) {
			t.Errorf("%s gave %v", line, err)
		}
	}
}

func TestImportReadsAPipeByItsPath(t *testing.T) {
	p := newTypist(t)
	r, w, err := os.Pipe()
	noError(t, err)
	defer r.Close()
	_, err = io.WriteString(w, `{"key":{"path":[{"kind":"A","name":"x"}]}}`)
	noError(t, errors.Join(err, w.Close()))
	p.prints(fmt.Sprint("kindred import --project p /dev/fd/", r.Fd()), "Imported 1 entity")
}
