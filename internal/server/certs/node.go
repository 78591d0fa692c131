package certs

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"slices"
	"time"
)

// Node is what secures one node. Each handshake sees its certificates as they are on disk.
type Node struct {
	Key ClusterKey

	roots            *reloading[*authorities]
	toPeer, toClient *reloading[*tls.Certificate]
}

// Load reads a node's directory, and fails unless its peers would accept it.
func Load(dir string, log *slog.Logger) (n *Node, err error) {
	n = new(Node)
	if n.roots, err = follow(log, parseRoots, filepath.Join(dir, CAFile)); err != nil {
		return nil, err
	}
	if n.toPeer, err = follow(log, parsePair, filepath.Join(dir, CertFile), filepath.Join(dir, KeyFile)); err != nil {
		return nil, err
	}
	if n.Key, err = ReadClusterKey(filepath.Join(dir, ClusterKeyFile)); err != nil {
		return nil, err
	}
	n.toClient = n.toPeer
	if _, err := n.roots.current().verify(chainOf(n.toPeer.current()), time.Now()); err != nil {
		return nil, fmt.Errorf("other nodes would refuse %s: %w", filepath.Join(dir, CertFile), err)
	}
	return n, nil
}

// ShowClients gives clients another certificate than the one that peers see. Call it before ClientPort.
func (n *Node) ShowClients(certPath, keyPath string) (err error) {
	n.toClient, err = follow(n.roots.log, parsePair, certPath, keyPath)
	return err
}

// ClientPort returns the TLS settings of the client port.
func (n *Node) ClientPort() *tls.Config {
	return &tls.Config{
		MinVersion:     tls.VersionTLS12,
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return n.toClient.current(), nil },
	}
}

// Peers returns the TLS settings for either end of a connection between nodes.
func (n *Node) Peers() *tls.Config {
	return &tls.Config{
		MinVersion:             tls.VersionTLS13,
		ServerName:             PeerName,
		SessionTicketsDisabled: true,
		GetCertificate:         func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return n.toPeer.current(), nil },
		GetClientCertificate:   func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return n.toPeer.current(), nil },
		// The built-in checks cannot reload their roots, so verifyPeer makes them at both ends.
		ClientAuth:         tls.RequireAnyClientCert,
		InsecureSkipVerify: true,
		VerifyConnection:   n.verifyPeer,
	}
}

// verifyPeer relies on the handshake to have refused an empty chain.
func (n *Node) verifyPeer(state tls.ConnectionState) error {
	_, err := n.roots.current().verify(state.PeerCertificates, time.Now())
	return err
}

// authorities are the certificates in a file.
type authorities struct {
	certs []*x509.Certificate
	pool  *x509.CertPool
}

// verify checks that a chain is a node's.
func (a *authorities) verify(chain []*x509.Certificate, now time.Time) ([][]*x509.Certificate, error) {
	options := x509.VerifyOptions{DNSName: PeerName, Roots: a.pool, Intermediates: x509.NewCertPool(), CurrentTime: now}
	for _, cert := range chain[1:] {
		options.Intermediates.AddCert(cert)
	}
	return chain[0].Verify(options)
}

// Trust returns the TLS settings of a client that trusts the authorities in a file.
func Trust(caPath string) (*tls.Config, error) { return readWith(parseTrust, caPath) }

func parseTrust(files [][]byte) (*tls.Config, error) {
	roots, err := parseRoots(files)
	if err != nil {
		return nil, err
	}
	return &tls.Config{RootCAs: roots.pool}, nil
}

// parseRoots passes over what it cannot parse, as x509.CertPool does, but not over a file that is cut short.
func parseRoots(files [][]byte) (*authorities, error) {
	roots := &authorities{pool: x509.NewCertPool()}
	block, rest := pem.Decode(files[0])
	for ; block != nil; block, rest = pem.Decode(rest) {
		if cert, err := x509.ParseCertificate(block.Bytes); err == nil {
			roots.certs = append(roots.certs, cert)
			roots.pool.AddCert(cert)
		}
	}
	switch {
	case len(roots.certs) == 0:
		return nil, errors.New("it holds no certificate in PEM form")
	case bytes.Contains(rest, []byte("-----BEGIN")):
		return nil, errors.New("its last certificate is cut short")
	}
	return roots, nil
}

func parsePair(files [][]byte) (*tls.Certificate, error) {
	pair, err := tls.X509KeyPair(files[0], files[1])
	if err == nil {
		_, err = x509.ParseCertificates(slices.Concat(pair.Certificate...))
	}
	return &pair, err
}
