package tcpnet

import (
	"bytes"
	"crypto/ed25519"
	"crypto/tls"
	"crypto/x509"
	"encoding/binary"
	"log/slog"
	"math/rand/v2"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/kindred-db/kindred/internal/peer"
)

func TestMain(m *testing.M) {
	// memberlist does not wait for a probe that is under way when it shuts down.
	goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction("github.com/hashicorp/memberlist.(*Memberlist).probeNode"))
}

// node is a Network with a record of what it received and logged.
type node struct {
	*Network
	id peer.NodeID

	mu     sync.Mutex
	frames [laneCount][][]byte
	logged strings.Builder
}

func (n *node) Write(line []byte) (int, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.logged.Write(line)
}

func (n *node) logCount(text string) int {
	n.mu.Lock()
	defer n.mu.Unlock()
	return strings.Count(n.logged.String(), text)
}

func (n *node) received(lane peer.Lane) [][]byte {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.frames[lane]
}

func listen(t testing.TB, id peer.NodeID, config Config) *node {
	t.Helper()
	n := &node{id: id}
	if config.Listen == "" {
		config.Listen = "127.0.0.1:0"
	}
	config.Logger = slog.New(slog.NewTextHandler(n, nil))
	var err error
	if n.Network, err = Listen(config); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { n.Close() })
	return n
}

func (n *node) start(t testing.TB) *node {
	return n.startWith(t, func(_ peer.NodeID, lane peer.Lane, frame []byte) {
		n.mu.Lock()
		defer n.mu.Unlock()
		n.frames[lane] = append(n.frames[lane], frame)
	})
}

func (n *node) startWith(t testing.TB, receive peer.Receiver) *node {
	t.Helper()
	if err := n.Start(peer.Member{ID: n.id}, receive); err != nil {
		t.Fatal(err)
	}
	return n
}

func joining(nodes ...*node) (config Config) {
	for _, n := range nodes {
		config.Join = append(config.Join, n.Addr())
	}
	return config
}

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	deadline := time.Now().Add(30 * time.Second)
	for ; !holds(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting until %s", what)
		}
	}
}

// talk waits until a frame has crossed between every pair, each way.
func talk(t testing.TB, nodes ...*node) {
	t.Helper()
	for _, from := range nodes {
		for _, to := range nodes {
			token := binary.BigEndian.AppendUint64(nil, rand.Uint64())
			eventually(t, from.id.String()+" reaches "+to.id.String(), func() bool {
				from.Send(to.id, peer.Replication, token)
				return slices.ContainsFunc(to.received(peer.Replication), func(f []byte) bool { return bytes.Equal(f, token) })
			})
		}
	}
}

func sees(t *testing.T, n *node, want ...peer.NodeID) {
	t.Helper()
	eventually(t, n.id.String()+" lists the right members", func() bool {
		return slices.EqualFunc(n.Members(), want, func(m peer.Member, id peer.NodeID) bool { return m.ID == id })
	})
}

func TestNodesMeetThroughAThird(t *testing.T) {
	a := listen(t, 1, Config{Advertise: "localhost"})
	a.config.Join = []string{a.Addr()}
	a.start(t)
	b, c := listen(t, 2, joining(a)).start(t), listen(t, 3, joining(a)).start(t)
	talk(t, a, b, c)
	want := peer.Member{ID: 3, Cluster: 1 << 63, PeerAddr: c.Addr(), ClientAddr: "c:1", Zone: "z", Founders: 3, Factor: 3}
	c.Announce(want)
	for _, n := range []*node{a, b, c} {
		sees(t, n, 1, 2, 3)
		eventually(t, "the announcement arrives", func() bool { return slices.Contains(n.Members(), want) })
	}
}

func TestJoinAddressThatComesUpLater(t *testing.T) {
	down := listen(t, 2, Config{})
	down.Close()
	a := listen(t, 1, joining(down)).start(t)
	a.Send(2, peer.Replication, nil)
	talk(t, a, listen(t, 2, Config{Listen: down.Addr()}).start(t))
}

func TestNodeReturnsElsewhereKnowingOnlyOldAddresses(t *testing.T) {
	a := listen(t, 1, Config{}).start(t)
	b := listen(t, 2, joining(a)).start(t)
	talk(t, a, b)
	moved := listen(t, 2, Config{})
	b.Close()
	moved.Remember(1, a.Addr())
	moved.Remember(2, b.Addr())
	talk(t, a, moved.start(t))
	if got := a.Members()[1].PeerAddr; got != moved.Addr() {
		t.Errorf("the node is listed at %s, want %s", got, moved.Addr())
	}
}

func TestNewNodeAtAnOldAddress(t *testing.T) {
	a := listen(t, 1, Config{}).start(t)
	old := listen(t, 2, joining(a)).start(t)
	talk(t, a, old)
	old.Close()
	fresh := listen(t, 3, Config{Listen: old.Addr()}).start(t)
	for range 3 {
		a.Send(2, peer.Calls, []byte("for the old node"))
		if _, err := a.remote(2).dial(t.Context(), nil); !isRefusal(err) {
			t.Fatalf("dialling the old node gave %v", err)
		}
	}
	talk(t, a, fresh)
	sees(t, a, 1, 3)
	if got := fresh.received(peer.Calls); len(got) > 0 {
		t.Errorf("the new node received %q", got)
	}
	if got := a.logCount("answers where node"); got != 1 {
		t.Errorf("the refusal was logged %d times", got)
	}
}

func TestRefusalsAreLoggedOnceAtEachEnd(t *testing.T) {
	for cause, change := range map[string]func(*node){
		"versions":           func(n *node) { n.versions = versionRange{Min: 7, Max: 8} },
		"must not be copied": func(n *node) { n.id = 1 },
		"cluster.key":        func(n *node) { n.config.GossipKey = make([]byte, 32) },
	} {
		a, b := listen(t, 1, Config{}).start(t), listen(t, 2, Config{})
		change(b)
		b.start(t)
		for range 3 {
			if err := b.greetAll(a.Addr()); !isRefusal(err) {
				t.Fatalf("greeting gave %v", err)
			}
		}
		for _, n := range []*node{a, b} {
			eventually(t, "the refusal is logged", func() bool { return n.logCount(cause) > 0 })
			if n.logCount(cause) != 1 || len(n.Members()) != 1 {
				t.Errorf("%q was logged %d times, and the members are %v", cause, n.logCount(cause), n.Members())
			}
		}
	}
}

func secured(t *testing.T, config Config) Config {
	key := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	template := &x509.Certificate{DNSNames: []string{"peer"}, NotAfter: time.Now().Add(time.Hour)}
	der, err := x509.CreateCertificate(rand.NewChaCha8([32]byte{}), template, template, key.Public(), key)
	if err != nil {
		t.Fatal(err)
	}
	leaf, err := x509.ParseCertificate(der)
	if err != nil {
		t.Fatal(err)
	}
	config.ServerTLS = &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: key}}}
	config.ClientTLS = &tls.Config{ServerName: "peer", RootCAs: x509.NewCertPool()}
	config.ClientTLS.RootCAs.AddCert(leaf)
	config.GossipKey = make([]byte, 32)
	return config
}

func TestFramesArriveWholeAndInOrder(t *testing.T) {
	for _, useTLS := range []bool{false, true} {
		config := Config{}
		if useTLS {
			config = secured(t, config)
		}
		b := listen(t, 2, config).start(t)
		config.Join = []string{b.Addr()}
		a := listen(t, 1, config).start(t)
		sees(t, a, 1, 2)
		random := rand.NewChaCha8([32]byte{})
		var want [][]byte
		for i := range 2000 {
			frame := make([]byte, random.Uint64()%[]uint64{1, 100, maxDirect * 2}[i%3])
			if i == 1999 && !useTLS {
				frame = make([]byte, peer.MaxFrame)
			}
			_, _ = random.Read(frame[:min(len(frame), 1<<20)])
			want = append(want, frame)
			a.Send(2, peer.Bulk, frame)
		}
		eventually(t, "every frame arrives", func() bool { return len(b.received(peer.Bulk)) >= len(want) })
		if !slices.EqualFunc(b.received(peer.Bulk), want, bytes.Equal) {
			t.Errorf("with TLS %v, frames were changed or reordered", useTLS)
		}
		eventually(t, "gossip lists both", func() bool { return a.gossip.list.Load().NumMembers() == 2 })
	}
}

// A full socket cuts a direct write short, and later fills the queue.
func TestStalledPeerNeitherBlocksSendNorTearsFrames(t *testing.T) {
	resume, ended := make(chan struct{}), make(chan struct{})
	frame := bytes.Repeat([]byte("x"), maxDirect-1)
	b := listen(t, 2, Config{}).startWith(t, func(_ peer.NodeID, _ peer.Lane, got []byte) {
		<-resume
		if len(got) == 0 {
			signal(ended)
		} else if !bytes.Equal(got, frame) {
			t.Error("a frame was changed")
		}
	})
	a := listen(t, 1, joining(b)).start(t)
	l := &a.remote(2).links[peer.Calls]
	eventually(t, "the queue is full", func() bool {
		l.mu.Lock()
		queued := l.queued
		l.mu.Unlock()
		for range 8 + 2*queued/len(frame) {
			a.Send(2, peer.Calls, frame)
			for began := time.Now(); queued == 0 && time.Since(began) < 2*burstGap; { //nolint:revive // too short to sleep
			}
		}
		return queued >= maxQueued
	})
	l.mu.Lock()
	if l.queued > maxQueued+len(frame)+frameOverhead {
		t.Errorf("%d bytes are queued", l.queued)
	}
	l.mu.Unlock()
	close(resume)
	for done := false; !done; {
		a.Send(2, peer.Calls, nil)
		select {
		case <-ended:
			done = true
		case <-time.After(time.Millisecond):
		}
	}
	if b.logCount("damaged") > 0 {
		t.Error("the stream was torn")
	}
}

func TestDamagedFramesAreRefused(t *testing.T) {
	good := append(appendHeader(nil, []byte("frame")), "frame"...)
	for i := range good {
		damaged := slices.Clone(good)
		damaged[i] ^= 0x80
		err := readFrames(bytes.NewReader(damaged), func([]byte) { t.Errorf("damage at byte %d went unseen", i) })
		if wantRefusal := i == 0 || i >= 4; isRefusal(err) != wantRefusal {
			t.Errorf("damage at byte %d gave %v", i, err)
		}
	}
}

func TestStrangerOnThePeerPort(t *testing.T) {
	a := listen(t, 1, Config{}).start(t)
	c, err := net.Dial("tcp", a.Addr())
	if err != nil {
		t.Fatal(err)
	}
	defer c.Close()
	if _, err := c.Write([]byte("GET / HTTP/1.1\r\n\r\n")); err != nil {
		t.Fatal(err)
	}
	eventually(t, "the refusal is logged", func() bool { return a.logCount("does not speak") == 1 })
}

func TestAdvertisedAddress(t *testing.T) {
	own := func() []netip.Addr {
		return []netip.Addr{netip.MustParseAddr("2001:db8::1"), netip.MustParseAddr("192.0.2.1")}
	}
	for _, c := range []struct{ advertise, bound, dial, gossip string }{
		{"", "127.0.0.1:7", "127.0.0.1:7", "127.0.0.1:7"},
		{"", "[::]:7", "192.0.2.1:7", "192.0.2.1:7"},
		{"192.0.2.9", "0.0.0.0:7", "192.0.2.9:7", "192.0.2.9:7"},
		{"2001:db8::9", "0.0.0.0:7", "[2001:db8::9]:7", "[2001:db8::9]:7"},
		{"localhost:8", "127.0.0.1:7", "localhost:8", "127.0.0.1:8"},
		{"0.0.0.0:7", "0.0.0.0:7", "", "invalid AddrPort"},
		{"host:port", "0.0.0.0:7", "", "invalid AddrPort"},
	} {
		dial, gossip, err := advertised(c.advertise, netip.MustParseAddrPort(c.bound), own)
		if dial != c.dial || gossip.String() != c.gossip || (err != nil) != (c.dial == "") {
			t.Errorf("%+v gave %q, %v, %v", c, dial, gossip, err)
		}
	}
}

func BenchmarkRoundTrip(b *testing.B) {
	echo, replies := listen(b, 2, Config{}), make(chan struct{}, 1)
	echo.startWith(b, echo.Send)
	a := listen(b, 1, joining(echo)).startWith(b, func(peer.NodeID, peer.Lane, []byte) { replies <- struct{}{} })
	frame := make([]byte, 100)
	for b.Loop() {
		a.Send(2, peer.Replication, frame)
		<-replies
	}
}

// BenchmarkStartThree times three nodes from nothing until every pair has talked.
func BenchmarkStartThree(b *testing.B) {
	for b.Loop() {
		nodes := []*node{listen(b, 1, Config{}), listen(b, 2, Config{}), listen(b, 3, Config{})}
		for _, n := range nodes {
			n.config.Join = joining(nodes...).Join
			n.start(b)
		}
		talk(b, nodes...)
		for _, n := range nodes {
			n.Close()
		}
	}
}

func TestNodeWithTheRightCertificateAndAnotherKeyIsRefused(t *testing.T) {
	other := secured(t, Config{})
	other.GossipKey[0]++
	a, b := listen(t, 1, secured(t, Config{})).start(t), listen(t, 2, other).start(t)
	if err := b.greetAll(a.Addr()); !isRefusal(err) || len(a.Members())+len(b.Members()) != 2 {
		t.Errorf("greeting gave %v, and the members are %v and %v", err, a.Members(), b.Members())
	}
}
