package certs

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
)

// Node is what secures one node. Each handshake sees its certificates as they are on disk.
type Node struct {
	Key ClusterKey

	roots            *reloading[*x509.CertPool]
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
	var chain []*x509.Certificate
	for _, der := range n.toPeer.current().Certificate {
		cert, err := x509.ParseCertificate(der)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", filepath.Join(dir, CertFile), err)
		}
		chain = append(chain, cert)
	}
	if err := n.verifyPeer(tls.ConnectionState{PeerCertificates: chain}); err != nil {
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
	options := x509.VerifyOptions{DNSName: PeerName, Roots: n.roots.current(), Intermediates: x509.NewCertPool()}
	for _, cert := range state.PeerCertificates[1:] {
		options.Intermediates.AddCert(cert)
	}
	_, err := state.PeerCertificates[0].Verify(options)
	return err
}

// Trust returns the TLS settings of a client that trusts the authorities in a file.
func Trust(caPath string) (*tls.Config, error) {
	files, err := readFiles(caPath)
	if err != nil {
		return nil, err
	}
	roots, err := parseRoots(files)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", caPath, err)
	}
	return &tls.Config{RootCAs: roots}, nil
}

func parseRoots(files [][]byte) (*x509.CertPool, error) {
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(files[0]) {
		return nil, errors.New("it holds no certificate in PEM form")
	}
	return roots, nil
}

func parsePair(files [][]byte) (*tls.Certificate, error) {
	pair, err := tls.X509KeyPair(files[0], files[1])
	return &pair, err
}
