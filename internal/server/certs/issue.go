// Package certs makes and reads the files that secure a cluster: a certificate
// authority, a certificate for each node, and a key that all nodes share.
package certs

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/kindred-db/kindred/internal/base/atomicfile"
)

// The files of a node's directory. The authority's has CAFile and ClusterKeyFile too.
const (
	CAFile         = "ca.crt"
	CertFile       = "node.crt"
	KeyFile        = "node.key"
	ClusterKeyFile = "cluster.key"

	caKeyFile = "ca.key"
)

// PeerName is the name that makes a certificate a node's. The authority may sign others.
const PeerName = "peer.kindred.internal"

// backdating lets a machine whose clock is behind accept a new certificate.
const backdating = 24 * time.Hour

var hostName = regexp.MustCompile(`^(\*\.)?[A-Za-z0-9_][A-Za-z0-9_.-]*$`)

// maxHostName is checked apart, since a count in the pattern would slow the start of every command.
const maxHostName = 253

// CheckHost fails unless host is an IP address or a DNS name.
func CheckHost(host string) error {
	if net.ParseIP(host) == nil && (!hostName.MatchString(host) || len(strings.TrimPrefix(host, "*.")) > maxHostName) {
		return fmt.Errorf("%q is neither a host name nor an IP address", host)
	}
	return nil
}

// Issue writes, or renews, the files of the node that clients know by these
// hosts. It returns their directory, which is named after the first.
func (a *Authority) Issue(hosts []string, lifetime time.Duration) (string, error) {
	template := &x509.Certificate{Subject: pkix.Name{CommonName: hosts[0]}}
	for _, host := range slices.Concat(hosts, []string{PeerName, "localhost", "127.0.0.1", "::1"}) {
		if err := CheckHost(host); err != nil {
			return "", err
		}
		if ip := net.ParseIP(host); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, host)
		}
	}
	dir := filepath.Join(a.dir, hosts[0])
	return dir, a.issue(dir, template, lifetime)
}

func (a *Authority) issue(dir string, names *x509.Certificate, lifetime time.Duration) error {
	names.KeyUsage, names.ExtKeyUsage = x509.KeyUsageDigitalSignature, []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth}
	cert, key, err := sign(names, lifetime, &a.pair)
	if err != nil {
		return err
	}
	return writeFiles(dir, file{CAFile, a.caPEM}, file{ClusterKeyFile, a.clusterKey}, file{KeyFile, key}, file{CertFile, cert})
}

// sign makes a key and its certificate, in PEM. With no issuer the key signs its own.
func sign(template *x509.Certificate, lifetime time.Duration, issuer *tls.Certificate) (certPEM, keyPEM []byte, err error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, nil, err
	}
	if issuer == nil {
		issuer = &tls.Certificate{Leaf: template, PrivateKey: key}
	}
	template.NotBefore, template.NotAfter = time.Now().Add(-backdating), time.Now().Add(lifetime)
	certDER, err := x509.CreateCertificate(rand.Reader, template, issuer.Leaf, key.Public(), issuer.PrivateKey)
	if err != nil {
		return nil, nil, err
	}
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	return certificatePEM(certDER), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}), err
}

func certificatePEM(der []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
}

type file struct {
	name string
	data []byte
}

// writeFiles puts each file in place whole, and private to its owner.
func writeFiles(dir string, files ...file) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	for _, f := range files {
		if err := atomicfile.Replace(filepath.Join(dir, f.name), f.data, 0o600); err != nil {
			return err
		}
	}
	return nil
}
