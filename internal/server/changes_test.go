package server_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"
	"github.com/tidwall/gjson"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/client/dial"
	"github.com/kindred-db/kindred/internal/client/proxy"
	"github.com/kindred-db/kindred/internal/devcluster"
	"github.com/kindred-db/kindred/internal/opsapi"
	"github.com/kindred-db/kindred/internal/server/transport"
	"github.com/kindred-db/kindred/internal/testkit/clustertest"
	qt "github.com/kindred-db/kindred/internal/testkit/querymodel"
)

// rawFeed reads a feed as a program in another language would.
type rawFeed struct {
	t  *testing.T
	in *bufio.Reader
}

func tryFeed(t *testing.T, from dial.Target, query string) (rawFeed, error) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	body, err := from.Stream(ctx, http.MethodGet, opsapi.ChangesPath("p")+"?"+query, "", nil)
	if err != nil {
		return rawFeed{}, err
	}
	t.Cleanup(func() { body.Close() })
	return rawFeed{t, bufio.NewReader(body)}, nil
}

func openFeed(t *testing.T, addr, query string) rawFeed {
	t.Helper()
	f, err := tryFeed(t, dial.Target{Addr: addr}, query)
	clustertest.Check(t, err)
	return f
}

func (f rawFeed) line() gjson.Result {
	f.t.Helper()
	text, err := f.in.ReadString('\n')
	if err != nil || !gjson.Valid(text) {
		f.t.Fatalf("the feed gave %.200q and %v", text, err)
	}
	return gjson.Parse(text)
}

// until returns the next line that has something at a path.
func (f rawFeed) until(path string) gjson.Result {
	f.t.Helper()
	for {
		if line := f.line(); line.Get(path).Exists() {
			return line
		}
	}
}

// names returns the names that the next changes write.
func (f rawFeed) names(n int) (names []string) {
	f.t.Helper()
	for len(names) < n {
		names = append(names, namesIn(f.line())...)
	}
	return names
}

func namesIn(line gjson.Result) (names []string) {
	for _, name := range line.Get("changes.#.new.properties.name.stringValue").Array() {
		names = append(names, name.Str)
	}
	return names
}

func named(project, database, namespace, kind, name string) *pb.Entity {
	key := qt.Key(project, kind, name)
	key.PartitionId = &pb.PartitionId{ProjectId: project, DatabaseId: database, NamespaceId: namespace}
	return qt.Entity(key, qt.Props{"name": name})
}

func plain(name string) *pb.Entity { return named("p", "", "", "K", name) }

func TestFeedIsNarrowed(t *testing.T) {
	c := clustertest.Start(t, devcluster.Config{})
	since := "since=" + openFeed(t, c.Addr(0), "").line().Get("position").Str
	for _, e := range []*pb.Entity{
		named("pp", "", "", "K", "project"), named("p", "other", "", "K", "database"), named("p", "", "ns", "K", "namespace"), named("p", "", "", "KK", "kind"), plain("last"),
	} {
		c.Put(e)
	}
	for query, want := range map[string]string{
		"":                                "database namespace kind last",
		"database=":                       "namespace kind last",
		"database=&database=other&kind=K": "database namespace last",
		"namespace=":                      "database kind last",
		"database=&namespace=&kind=K":     "last",
	} {
		names := strings.Fields(want)
		if got := openFeed(t, c.Addr(1), since+"&"+query).names(len(names)); !slices.Equal(got, names) {
			t.Errorf("%q gave %v, want %v", query, got, names)
		}
		initial, existing := openFeed(t, c.Addr(2), "initial=true&"+query), []string(nil)
		for more := true; more; {
			line := initial.line()
			more = line.Get("more").Bool()
			existing = append(existing, namesIn(line)...)
		}
		if !slices.Equal(slices.Sorted(slices.Values(existing)), slices.Sorted(slices.Values(names))) {
			t.Errorf("with initial, %q gave %v, want %v", query, existing, names)
		}
	}
}

func TestIdleFeedMovesItsPositionAndATimeStartsOne(t *testing.T) {
	c := clustertest.Start(t, devcluster.Config{Nodes: 1})
	f := openFeed(t, c.Addr(0), "")
	first := f.line()
	for line := first; line.Get("time").Str == first.Get("time").Str; line = f.line() {
		if line.Get("changes").Raw != "[]" {
			t.Fatalf("an idle feed gave %s", line)
		}
	}
	c.Put(plain("a"))
	c.Put(plain("b"))
	at := f.until("changes.0").Get("time").Str
	if got := openFeed(t, c.Addr(0), "since="+at).names(1); got[0] != "b" {
		t.Errorf("after the time of a came %v", got)
	}
	if got := openFeed(t, c.Addr(0), "initial=true&since="+at).until("changes.0"); !got.Get("initial").Bool() || got.Get("changes.#").Int() != 1 {
		t.Errorf("at the time of a there was %s", got)
	}
	if _, err := tryFeed(t, dial.Target{Addr: c.Addr(0)}, "since=2999-01-01T00:00:00Z"); !dberr.Is(err, dberr.Invalid) || !strings.Contains(err.Error(), "future") {
		t.Errorf("a time to come gave %v", err)
	}
}

func TestResetEndsAFeedWithItsReason(t *testing.T) {
	c := clustertest.Start(t, devcluster.Config{})
	f := openFeed(t, c.Addr(1), "")
	position := f.line().Get("position").Str
	clustertest.Check(t, c.Reset(t.Context(), "p"))
	if last := f.until("error"); last.Get("error.status").Str != "FAILED_PRECONDITION" || last.Get("error.details.0.reason").Str != "POSITION_LOST" {
		t.Errorf("the feed ended with %s", last)
	}
	if _, err := f.in.ReadByte(); err == nil || err == io.EOF {
		t.Errorf("after its error the response gave %v, want a broken connection", err)
	}
	for name, addr := range map[string]string{"the same": c.Addr(0), "another": clustertest.Start(t, devcluster.Config{Nodes: 1}).Addr(0)} {
		if _, err := tryFeed(t, dial.Target{Addr: addr}, "since="+position); !dberr.Is(err, dberr.Precondition) || !strings.Contains(err.Error(), "initial=true") {
			t.Errorf("%s cluster answered the position with %v", name, err)
		}
	}
}

func TestRevokingItsTokenEndsAFeed(t *testing.T) {
	s := newSecured(t).serve()
	f := must(tryFeed(t, s.as(s.mint("reader", "reader", "p"), 0), ""))
	s.revoke("reader")
	if last := f.until("error"); last.Get("error.status").Str != "UNAUTHENTICATED" {
		t.Errorf("the feed ended with %s", last)
	}
}

func TestFeedKeepsToItsTokensNamespaces(t *testing.T) {
	s := newSecured(t).serve()
	tenant := s.as(s.grant(opsapi.Grant{Name: "tenant", Role: "reader", Projects: []string{"p"}, Namespaces: []string{"m"}}), 0)
	for query, allowed := range map[string]bool{"namespace=m": true, "": false, "namespace=": false, "namespace=m&namespace=z": false} {
		if _, err := tryFeed(t, tenant, query); (err == nil) != allowed || (!allowed && !dberr.Is(err, dberr.Denied)) {
			t.Errorf("%q gave %v", query, err)
		}
	}
}

func TestConsumerThatTakesNothingIsDroppedAndHoldsUpNoWrite(t *testing.T) {
	var config devcluster.Config
	config.Nodes, config.Server.API.Limits = 1, transport.DefaultLimits()
	config.Server.API.Limits.Streams, config.Server.API.Limits.Transfer = 1, 2*time.Second
	c := clustertest.Start(t, config)
	openFeed(t, c.Addr(0), "")
	if _, err := tryFeed(t, dial.Target{Addr: c.Addr(0)}, ""); !dberr.Is(err, dberr.Exhausted) || !strings.Contains(err.Error(), "change feeds") {
		t.Errorf("one feed too many gave %v", err)
	}
	// This is far more than the sockets between them hold.
	for i := range 40 {
		e := plain(fmt.Sprint(i))
		e.Properties["text"] = &pb.Value{ExcludeFromIndexes: true, ValueType: &pb.Value_StringValue{StringValue: strings.Repeat("\x01", 200_000)}}
		c.Put(e)
	}
	clustertest.Eventually(t, func() error {
		_, err := tryFeed(t, dial.Target{Addr: c.Addr(0)}, "")
		return err
	})
}

func TestFeedThroughTheProxyOutlivesEachNode(t *testing.T) {
	c := clustertest.Start(t, devcluster.Config{})
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	p := must(proxy.Start(listener, proxy.Config{Nodes: []dial.Target{{Addr: c.Addr(0)}, {Addr: c.Addr(1)}, {Addr: c.Addr(2)}}}))
	t.Cleanup(func() { p.Close() })
	f := openFeed(t, listener.Addr().String(), "kind=K")
	for i := range c.Size() {
		clustertest.Check(t, c.Stop(t.Context(), i))
		must(c.API((i+1)%c.Size()).Commit(t.Context(), clustertest.Upserts(plain(fmt.Sprint(i)))))
		if got := f.names(1); !slices.Equal(got, []string{fmt.Sprint(i)}) {
			t.Fatalf("with node %d stopped, the feed gave %v", i, got)
		}
		clustertest.Check(t, c.Restart(t.Context(), i))
	}
	clustertest.Check(t, c.Reset(t.Context(), "p"))
	if last := f.until("error"); last.Get("error.details.0.reason").Str != "POSITION_LOST" {
		t.Errorf("the feed ended with %s", last)
	}
}
