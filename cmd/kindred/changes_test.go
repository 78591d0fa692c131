package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/kindred-db/kindred/internal/devcluster"
	"github.com/kindred-db/kindred/internal/testkit/clustertest"
	qt "github.com/kindred-db/kindred/internal/testkit/querymodel"
)

// following runs kindred changes until stop, which returns what it ended with.
func following(t *testing.T, addr string, flags ...string) (out *bufio.Scanner, stop func() error) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	printed, stdout := io.Pipe()
	root, _ := newRoot()
	root.SetArgs(append([]string{"changes", "--project", "p", "--addr", addr}, flags...))
	root.SetOut(stdout)
	root.SetErr(io.Discard)
	ended := make(chan error, 1)
	go func() {
		ended <- root.ExecuteContext(ctx)
		stdout.Close()
	}()
	return bufio.NewScanner(printed), func() error {
		cancel()
		_, _ = io.Copy(io.Discard, printed)
		return <-ended
	}
}

func putNumber(t *testing.T, c *clustertest.Cluster, via, n int) {
	t.Helper()
	_, err := c.API(via).Commit(t.Context(), clustertest.Upserts(qt.Entity(qt.Key("p", "K", "a"), qt.Props{"n": n})))
	noError(t, err)
}

func TestChangesMovesToAnotherNodeAndResumesFromItsCheckpoint(t *testing.T) {
	c := clustertest.Start(t, devcluster.Config{})
	checkpoint := filepath.Join(t.TempDir(), "position")
	expect := func(out *bufio.Scanner, want int64) {
		t.Helper()
		for out.Scan() {
			if got := gjson.Get(out.Text(), "changes.0.new.properties.n.integerValue"); got.Exists() {
				if got.Int() != want {
					t.Fatalf("it printed %s, want the number %d", out.Text(), want)
				}
				return
			}
		}
		t.Fatalf("it ended before the number %d", want)
	}
	putNumber(t, c, 0, 1)
	out, stop := following(t, c.Addr(0), "--initial", "--kind", "K", "--checkpoint", checkpoint)
	expect(out, 1)
	noError(t, c.Stop(t.Context(), 0))
	putNumber(t, c, 1, 2)
	expect(out, 2)
	noError(t, stop())

	// An editor may have saved the file.
	position, err := os.ReadFile(checkpoint)
	noError(t, err)
	noError(t, os.WriteFile(checkpoint, []byte("\ufeff"+strings.TrimSpace(string(position))+"\r\n\r\n"), 0o600))
	putNumber(t, c, 1, 3)
	out, stop = following(t, c.Addr(2), "--initial", "--kind", "K", "--checkpoint", checkpoint)
	expect(out, 3)
	noError(t, stop())

	noError(t, c.Reset(t.Context(), ""))
	_, err = execute(t.Context(), "changes", "--project", "p", "--addr", c.Addr(0), "--checkpoint", checkpoint)
	if text := fmt.Sprint(err); !strings.Contains(text, "--initial") || !strings.Contains(text, checkpoint) {
		t.Errorf("after a reset it gave %v", err)
	}
}

func TestChangesPostsEachEventUntilItIsAccepted(t *testing.T) {
	c := clustertest.Start(t, devcluster.Config{Nodes: 1})
	events, answers := make(chan http.Header), make(chan int)
	handler := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		select {
		case events <- r.Header:
			w.WriteHeader(<-answers)
		case <-r.Context().Done():
		}
	}))
	defer handler.Close()
	expect := func(eventType string, answer int) (id string) {
		t.Helper()
		select {
		case e := <-events:
			answers <- answer
			if got := e.Get("Ce-Type"); got != "google.cloud.datastore.entity.v1."+eventType {
				t.Errorf("the handler got %s, want %s", got, eventType)
			}
			return e.Get("Ce-Id")
		case <-time.After(time.Minute):
			t.Fatalf("the handler never got the event %s", eventType)
			return ""
		}
	}
	flags := []string{"--initial", "--post", handler.URL, "--checkpoint", filepath.Join(t.TempDir(), "position")}
	putNumber(t, c, 0, 1)
	_, stop := following(t, c.Addr(0), flags...)
	created := expect("created", http.StatusInternalServerError)
	putNumber(t, c, 0, 2)
	if expect("created", http.StatusFound) != created || expect("created", http.StatusNoContent) != created {
		t.Error("an event that was sent again had another ID")
	}
	updated := expect("updated", http.StatusBadRequest)
	noError(t, stop())

	_, err := execute(t.Context(), "delete", "--project", "p", "--addr", c.Addr(0), "K, 'a'")
	noError(t, err)
	_, stop = following(t, c.Addr(0), flags...)
	if expect("updated", http.StatusOK) != updated || updated == created {
		t.Error("after a restart, the event that had been refused had another ID")
	}
	expect("deleted", http.StatusOK)
	noError(t, stop())
}

func TestChangesNamesEachMistake(t *testing.T) {
	const post = "--post=http://127.0.0.1:1/ --checkpoint=position "
	t.Chdir(t.TempDir())
	for flags, cause := range map[string]string{
		"--since=":                   "--since is empty",
		"--since=yesterday":          "2030-01-31T09:00:00Z",
		"--kind=":                    "kind",
		"--post=http://127.0.0.1:1/": "--checkpoint",
		"--post=127.0.0.1:1":         "URL",
		"--event-type=written":       "need --post",
		post + "--event-type=made":   "created, updated",
		post + "--post-timeout=0":    "positive",
	} {
		_, err := execute(t.Context(), append([]string{"changes", "--project=p", "--addr=127.0.0.1:1"}, strings.Fields(flags)...)...)
		if _, misused := errors.AsType[usageError](err); !misused || !strings.Contains(err.Error(), cause) {
			t.Errorf("%s gave %v, want %q", flags, err, cause)
		}
	}
	noError(t, os.WriteFile("notes", []byte("precious"), 0o600))
	_, err := execute(t.Context(), "changes", "--project=p", "--addr=127.0.0.1:1", "--checkpoint=notes")
	if kept, _ := os.ReadFile("notes"); string(kept) != "precious" || !strings.Contains(fmt.Sprint(err), "does not hold") {
		t.Errorf("another file as the checkpoint gave %v, and now has %q", err, kept)
	}
}
