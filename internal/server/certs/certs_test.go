package certs

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

var quiet = slog.New(slog.DiscardHandler)

func issue(a *Authority, hosts ...string) (string, *Node) {
	dir := must(a.Issue(hosts, time.Hour))
	return dir, must(Load(dir, quiet))
}

// shake returns the certificate that the client saw, or why either end refused.
func shake(t *testing.T, client, server *tls.Config) (*x509.Certificate, error) {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	defer listener.Close()
	served := make(chan error)
	go func() {
		conn := must(listener.Accept())
		defer conn.Close()
		served <- tls.Server(conn, server).HandshakeContext(t.Context())
	}()
	conn := tls.Client(must(net.Dial("tcp", listener.Addr().String())), client)
	defer conn.Close()
	if err := errors.Join(conn.HandshakeContext(t.Context()), <-served); err != nil {
		return nil, err
	}
	return conn.ConnectionState().PeerCertificates[0], nil
}

func TestOnlyNodesOfOneAuthorityArePeers(t *testing.T) {
	ours := must(OpenAuthority(t.TempDir()))
	_, n1 := issue(ours, "n1")
	_, n2 := issue(must(OpenAuthority(ours.dir)), "n2")
	_, foreign := issue(must(OpenAuthority(t.TempDir())), "n3")
	_, err := shake(t, n1.Peers(), n2.Peers())
	check(t, err)
	if !bytes.Equal(n1.Key.Gossip(), n2.Key.Gossip()) || bytes.Equal(n1.Key.Gossip(), foreign.Key.Gossip()) {
		t.Error("the gossip key is not the cluster's own")
	}

	signed := func(name string, lifetime time.Duration) []tls.Certificate {
		cert, key, err := sign(&x509.Certificate{DNSNames: []string{name}}, lifetime, &ours.pair)
		check(t, err)
		return []tls.Certificate{must(tls.X509KeyPair(cert, key))}
	}
	for name, c := range map[string]struct {
		shown    []tls.Certificate
		accepted bool
	}{
		"a node's":            {signed(PeerName, time.Hour), true},
		"none":                {nil, false},
		"another authority's": {[]tls.Certificate{*foreign.toPeer.current()}, false},
		"a web server's":      {signed("www.example.com", time.Hour), false},
		"an expired one":      {signed(PeerName, -time.Hour), false},
	} {
		stranger := &tls.Config{Certificates: c.shown, InsecureSkipVerify: true}
		_, calling := shake(t, stranger, n1.Peers())
		_, called := shake(t, n1.Peers(), stranger)
		if (calling == nil) != c.accepted || (called == nil) != c.accepted {
			t.Errorf("with %s certificate, calling a node gave %v, and being called %v", name, calling, called)
		}
	}
}

func TestCertificatesReload(t *testing.T) {
	authority := must(OpenAuthority(t.TempDir()))
	dir, _ := issue(authority, "n1")
	var log bytes.Buffer
	n := must(Load(dir, slog.New(slog.NewTextHandler(&log, nil))))
	port, peers := n.ClientPort(), n.Peers()
	client := must(Trust(filepath.Join(dir, CAFile)))
	client.ServerName = "db.example.com"
	if _, err := shake(t, client, port); err == nil {
		t.Fatal("a name that the certificate lacks was accepted")
	}
	must(authority.Issue([]string{"n1", "db.example.com"}, time.Hour))
	renewed := must(shake(t, client, port))

	// Halfway through a renewal, the key does not match.
	otherDir, other := issue(must(OpenAuthority(t.TempDir())), "n2")
	check(t, os.Rename(filepath.Join(otherDir, KeyFile), filepath.Join(dir, KeyFile)))
	for range 2 {
		if !must(shake(t, client, port)).Equal(renewed) {
			t.Error("the last good certificate was not kept")
		}
	}
	if strings.Count(log.String(), "cannot reload") != 1 || strings.Contains(log.String(), "PRIVATE") {
		t.Errorf("the log is %s", &log)
	}

	both := append(must(os.ReadFile(filepath.Join(otherDir, CAFile))), authority.caPEM...)
	check(t, errors.Join(writeFiles(dir, file{CAFile, both}), writeFiles(otherDir, file{CAFile, both})))
	if _, err := shake(t, other.Peers(), peers); err != nil {
		t.Errorf("a second authority was not taken up: %v", err)
	}
}

func TestBadFilesAreNamedAndNotQuoted(t *testing.T) {
	authority := must(OpenAuthority(t.TempDir()))
	for _, name := range []string{CAFile, CertFile, KeyFile, ClusterKeyFile} {
		dir, _ := issue(authority, "n1")
		path := filepath.Join(dir, name)
		saved := "\ufeff" + strings.ReplaceAll(string(must(os.ReadFile(path))), "\n", "\r\n") + "\r\n"
		check(t, os.WriteFile(path, []byte(saved), 0o600))
		must(Load(dir, quiet))
		check(t, os.WriteFile(path, []byte("hunter2"), 0o600))
		if _, err := Load(dir, quiet); err == nil || !strings.Contains(err.Error(), path) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("a bad %s gave %v", name, err)
		}
	}
	if _, err := authority.Issue([]string{"../elsewhere"}, time.Hour); err == nil {
		t.Error("a path was taken for a host")
	}
}

func TestNodesAreAtMostOneStepApartWhileTheAuthorityChanges(t *testing.T) {
	a := must(OpenAuthority(t.TempDir()))
	dir := must(a.Issue([]string{"db1", "10.0.0.1"}, time.Hour))
	// frozen is a node that has the files as they are now, and gets no later ones.
	frozen := func() *Node {
		copied := t.TempDir()
		check(t, os.CopyFS(copied, os.DirFS(dir)))
		return must(Load(copied, quiet))
	}
	stages := []*Node{frozen()}
	must(a.Replace())
	stages = append(stages, frozen())
	if _, err := a.RetireOld(); err == nil || !strings.Contains(err.Error(), "--renew") {
		t.Errorf("retiring the authority of a node's certificate gave %v", err)
	}
	a = must(OpenAuthority(a.dir))
	must(a.Renew(time.Hour))
	stages = append(stages, frozen())
	must(a.RetireOld())
	stages = append(stages, frozen())

	for i, from := range stages {
		for j, to := range stages {
			cert, err := shake(t, from.Peers(), to.Peers())
			if adjacent := max(i-j, j-i) <= 1; (err == nil) != adjacent {
				t.Errorf("a node at stage %d dialled one at stage %d, which gave %v", i, j, err)
			} else if adjacent {
				check(t, errors.Join(cert.VerifyHostname("db1"), cert.VerifyHostname("10.0.0.1")))
			}
		}
	}
	if first, last := stages[0], stages[3]; a.New || first.Key.Keyholder() != last.Key.Keyholder() || first.Describe().Authority == last.Describe().Authority {
		t.Error("the authority must change, and the cluster key stay")
	}
}
