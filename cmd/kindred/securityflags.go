package main

import (
	"fmt"
	"net"

	"github.com/spf13/pflag"

	"github.com/kindred-db/kindred/internal/server"
	"github.com/kindred-db/kindred/internal/server/certs"
)

// securityFlags are the flags of serve and dev that say who may connect.
type securityFlags struct {
	certsDir, tlsCert, tlsKey string
	insecure                  bool
}

func (s *securityFlags) add(flags *pflag.FlagSet) {
	flags.StringVar(&s.certsDir, "certs-dir", "", "require TLS and tokens, with this node's `directory` from kindred certs")
	flags.StringVar(&s.tlsCert, "tls-cert", "", "show clients the certificate in this `file`, not the one in --certs-dir")
	flags.StringVar(&s.tlsKey, "tls-key", "", "the `file` with the key of --tls-cert")
	flags.BoolVar(&s.insecure, "insecure", false, "listen beyond loopback with no TLS and no tokens")
}

func (s *securityFlags) scheme() string {
	if s.certsDir != "" {
		return "https"
	}
	return "http"
}

// allowListening refuses an address that would open an unprotected node to other machines.
func (s *securityFlags) allowListening(flag, addr string) error {
	if s.certsDir != "" || s.insecure {
		return nil
	}
	return requireLoopback(flag, addr, "Either give --certs-dir, which turns on TLS and tokens (kindred certs makes the files),\n"+
		"or give --insecure if the network is private and all on it are trusted.")
}

// requireLoopback resolves an address as listening on it would.
func requireLoopback(flag, addr, waysOut string) error {
	resolved, err := net.ResolveTCPAddr("tcp", addr)
	switch {
	case err != nil:
		return usagef("%s: %w", flag, err)
	case !resolved.IP.IsLoopback():
		return usagef("%s %s is beyond loopback, where anyone could read and change the data.\n%s", flag, addr, waysOut)
	}
	return nil
}

// secure gives a server its certificates, if the flags name any.
func (s *securityFlags) secure(config *server.Config) (err error) {
	switch {
	case (s.tlsCert == "") != (s.tlsKey == ""):
		return usagef("give --tls-cert and --tls-key together")
	case s.tlsCert != "" && s.certsDir == "":
		return usagef("--tls-cert needs --certs-dir, which secures the rest of the node")
	case s.certsDir == "":
		return nil
	}
	if config.Certs, err = certs.Load(s.certsDir, config.Node.Log); err != nil {
		return fmt.Errorf("--certs-dir: %w", err)
	}
	if s.tlsCert != "" {
		if err := config.Certs.ShowClients(s.tlsCert, s.tlsKey); err != nil {
			return fmt.Errorf("--tls-cert: %w", err)
		}
	}
	return nil
}
