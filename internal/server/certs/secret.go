package certs

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"
)

// ClusterKey is the secret that all nodes share. Only what is derived from it is ever sent.
type ClusterKey struct{ secret []byte }

// ReadClusterKey reads a file of random text.
func ReadClusterKey(path string) (ClusterKey, error) {
	const shortest = 32
	secret, err := ReadSecret(path)
	if err == nil && len(secret) < shortest {
		err = fmt.Errorf("%s is too short for a cluster key, which has at least %d random characters", path, shortest)
	}
	return ClusterKey{[]byte(secret)}, err
}

// ReadSecret reads a file that holds one word. Its errors never quote the file.
func ReadSecret(path string) (string, error) { return readWith(parseSecret, path) }

func parseSecret(files [][]byte) (string, error) {
	secret := string(bytes.TrimSpace(files[0]))
	if secret == "" || strings.ContainsFunc(secret, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return "", errors.New("it must hold the secret alone, as one word of ASCII")
	}
	return secret, nil
}

// Gossip returns the key that encrypts gossip.
func (k ClusterKey) Gossip() []byte { return k.derive("gossip") }

// Keyholder returns the bearer token that proves possession of the key.
func (k ClusterKey) Keyholder() string { return hex.EncodeToString(k.derive("keyholder")) }

func (k ClusterKey) derive(purpose string) []byte {
	mac := hmac.New(sha256.New, k.secret)
	mac.Write([]byte(purpose))
	return mac.Sum(nil)
}
