package main

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"strconv"

	"github.com/spf13/pflag"

	"github.com/kindred-db/kindred/internal/client/dial"
	"github.com/kindred-db/kindred/internal/server/certs"
)

const defaultAddr = "127.0.0.1:8081"

// clientFlags are the flags of every command that talks to a running cluster.
type clientFlags struct {
	addr string
	json bool
	credentialFlags
}

func (c *clientFlags) add(flags *pflag.FlagSet) {
	flags.StringVar(&c.addr, "addr", defaultAddr, "the client `host:port` of any node")
	addJSONFlag(flags, &c.json)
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
	_, port, _ := net.SplitHostPort(addr) // With no port, the next check fails.
	if _, err := strconv.ParseUint(port, 10, 16); err != nil {
		return target, usagef("a node's address is %.100q; give HOST:PORT, such as %s", addr, defaultAddr)
	}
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

func addJSONFlag(flags *pflag.FlagSet, asJSON *bool) {
	flags.BoolVar(asJSON, "json", false, "print JSON, for scripts")
}

// printJSON prints one value on one line.
func printJSON[T any](out io.Writer, value T) error { return json.NewEncoder(out).Encode(value) }
