package certs

import (
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/hex"
	"slices"
	"time"

	"github.com/kindred-db/kindred/internal/opsapi"
)

// Describe says when the node's certificates end, and whose they are, as they are on disk.
func (n *Node) Describe() opsapi.Certificates {
	own, roots := n.toPeer.current(), n.roots.current()
	d := opsapi.Certificates{Expiries: map[string]time.Time{"node": endOf(own)}}
	if n.toClient != n.toPeer {
		d.Expiries["client"] = endOf(n.toClient.current())
	}
	for _, root := range roots.certs {
		d.Trusted = append(d.Trusted, fingerprint(root))
	}
	// A certificate that has ended is judged as of its end, so that it still shows its authority.
	at := slices.MinFunc([]time.Time{time.Now(), endOf(own)}, time.Time.Compare)
	if chains, err := roots.verify(chainOf(own), at); err == nil {
		root := chains[0][len(chains[0])-1]
		d.Authority, d.Expiries[opsapi.AuthorityCertificate] = fingerprint(root), root.NotAfter
	}
	return d
}

// chainOf parses a pair's certificates, which parsePair has checked.
func chainOf(pair *tls.Certificate) []*x509.Certificate {
	chain, _ := x509.ParseCertificates(slices.Concat(pair.Certificate...))
	return chain
}

func endOf(pair *tls.Certificate) time.Time {
	return slices.MinFunc(chainOf(pair), func(a, b *x509.Certificate) int { return a.NotAfter.Compare(b.NotAfter) }).NotAfter
}

func fingerprint(cert *x509.Certificate) string {
	sum := sha256.Sum256(cert.RawSubjectPublicKeyInfo)
	return hex.EncodeToString(sum[:8])
}
