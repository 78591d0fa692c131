package certs

import (
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"
)

const caLifetime = 10 * 365 * 24 * time.Hour

// Authority issues the files of one cluster's nodes. While it is being
// changed, its CAFile also has the older ones, which are trusted and sign nothing.
type Authority struct {
	// New says that opening it made it.
	New bool

	dir               string
	pair              tls.Certificate
	caPEM, clusterKey []byte
}

// HasAuthority reports whether dir seems to hold one.
func HasAuthority(dir string) bool {
	_, err := os.Stat(filepath.Join(dir, CAFile))
	return !errors.Is(err, fs.ErrNotExist)
}

// OpenAuthority reads the authority in dir, or makes one if dir has none.
func OpenAuthority(dir string) (*Authority, error) {
	a := &Authority{dir: dir, New: !HasAuthority(dir)}
	if a.New {
		cert, key, err := signAuthority()
		if err != nil {
			return nil, err
		}
		// The certificate goes last, since it says that the rest are there.
		if err := writeFiles(dir, file{caKeyFile, key}, file{ClusterKeyFile, []byte(rand.Text() + rand.Text() + "\n")}, file{CAFile, cert}); err != nil {
			return nil, err
		}
	}
	return a, a.read()
}

func signAuthority() (certPEM, keyPEM []byte, err error) {
	return sign(&x509.Certificate{
		Subject: pkix.Name{CommonName: "Kindred CA " + rand.Text()[:8]}, KeyUsage: x509.KeyUsageCertSign,
		IsCA: true, BasicConstraintsValid: true, MaxPathLenZero: true,
	}, caLifetime, nil)
}

func (a *Authority) read() error {
	files, err := readFiles(filepath.Join(a.dir, CAFile), filepath.Join(a.dir, caKeyFile), filepath.Join(a.dir, ClusterKeyFile))
	if err != nil {
		return fmt.Errorf("read the authority: %w", err)
	}
	a.caPEM, a.clusterKey = files[0], files[2]
	trusted, err := parseRoots(files)
	if err == nil {
		for _, cert := range trusted.certs {
			if a.pair, err = tls.X509KeyPair(certificatePEM(cert.Raw), files[1]); err == nil {
				return nil
			}
		}
	}
	return fmt.Errorf("read the authority in %s: %w", a.dir, err)
}

// Name tells the signing authority from others.
func (a *Authority) Name() string { return a.pair.Leaf.Subject.CommonName }

// Replace makes a new authority that signs from now on, and has every node's directory
// trust it beside the old. The cluster key and the nodes' certificates stay. It returns the directories.
func (a *Authority) Replace() ([]string, error) {
	cert, key, err := signAuthority()
	if err != nil {
		return nil, err
	}
	// In this order, a crash leaves a key whose certificate is in the file.
	if err := writeFiles(a.dir, file{CAFile, slices.Concat(cert, a.caPEM)}, file{caKeyFile, key}); err != nil {
		return nil, err
	}
	return a.spreadTrust()
}

// RetireOld stops trusting all but the signing authority. It refuses while a node's certificate is another's.
func (a *Authority) RetireOld() ([]string, error) {
	nodes, err := a.nodes()
	if err != nil {
		return nil, err
	}
	for _, n := range nodes {
		if n.cert.CheckSignatureFrom(a.pair.Leaf) != nil {
			return nil, fmt.Errorf("%s is still of an older authority; run `kindred certs --renew` and copy the files to the nodes first, or delete the directory of a node that is gone",
				filepath.Join(n.dir, CertFile))
		}
	}
	if err := writeFiles(a.dir, file{CAFile, certificatePEM(a.pair.Leaf.Raw)}); err != nil {
		return nil, err
	}
	return a.spreadTrust()
}

func (a *Authority) spreadTrust() ([]string, error) {
	if err := a.read(); err != nil {
		return nil, err
	}
	return a.eachNode(func(n issued) error { return writeFiles(n.dir, file{CAFile, a.caPEM}) })
}

// Renew gives every node a new key and certificate, for the hosts that it has now.
func (a *Authority) Renew(lifetime time.Duration) ([]string, error) {
	return a.eachNode(func(n issued) error {
		return a.issue(n.dir, &x509.Certificate{Subject: n.cert.Subject, DNSNames: n.cert.DNSNames, IPAddresses: n.cert.IPAddresses}, lifetime)
	})
}

// issued is a node's directory within the authority's.
type issued struct {
	dir  string
	cert *x509.Certificate
}

func (a *Authority) nodes() (nodes []issued, err error) {
	entries, err := os.ReadDir(a.dir)
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		dir := filepath.Join(a.dir, entry.Name())
		if _, err := os.Stat(filepath.Join(dir, CertFile)); err != nil {
			continue
		}
		found, err := readWith(parseRoots, filepath.Join(dir, CertFile))
		if err != nil {
			return nil, err
		}
		nodes = append(nodes, issued{dir, found.certs[0]})
	}
	return nodes, nil
}

func (a *Authority) eachNode(change func(issued) error) (dirs []string, err error) {
	nodes, err := a.nodes()
	if err != nil {
		return nil, err
	}
	for _, n := range nodes {
		if err := change(n); err != nil {
			return nil, err
		}
		dirs = append(dirs, n.dir)
	}
	return dirs, nil
}
