package main

import (
	"encoding/json"
	"fmt"
	"io"

	"github.com/spf13/pflag"

	"github.com/kindred-db/kindred/internal/certs"
	"github.com/kindred-db/kindred/internal/dial"
)

// clientFlags are the flags of every command that talks to a running cluster.
type clientFlags struct {
	addr string
	json bool
	credentialFlags
}

func (c *clientFlags) add(flags *pflag.FlagSet) {
	flags.StringVar(&c.addr, "addr", "127.0.0.1:8081", "the client `host:port` of any node")
	flags.BoolVar(&c.json, "json", false, "print JSON, for scripts")
	c.addCredentials(flags)
}

func (c *clientFlags) target() (dial.Target, error) { return c.reach(c.addr) }

// credentialFlags are what a command needs to reach a secured node. Either turns on TLS.
type credentialFlags struct{ ca, tokenFile string }

func (c *credentialFlags) addCredentials(flags *pflag.FlagSet) {
	flags.StringVar(&c.ca, "ca", "", "use TLS, and trust the authority in this `file`")
	flags.StringVar(&c.tokenFile, "token-file", "", "use TLS, and send the token in this `file`")
}

func (c credentialFlags) reach(addr string) (target dial.Target, err error) {
	target.Addr = addr
	if c.ca != "" {
		if target.TLS, err = certs.Trust(c.ca); err != nil {
			return target, fmt.Errorf("--ca: %w", err)
		}
	}
	if c.tokenFile != "" {
		if target.Token, err = certs.ReadSecret(c.tokenFile); err != nil {
			return target, fmt.Errorf("--token-file: %w", err)
		}
	}
	return target, nil
}

// printJSON prints one value on one line.
func printJSON[T any](out io.Writer, value T) error { return json.NewEncoder(out).Encode(value) }
