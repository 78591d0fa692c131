package main

import (
	"encoding/json"
	"io"

	"github.com/spf13/pflag"

	"github.com/kindred-db/kindred/internal/dial"
)

// clientFlags are the flags of every command that talks to a running cluster.
type clientFlags struct {
	addr string
	json bool
}

func (c *clientFlags) add(flags *pflag.FlagSet) {
	flags.StringVar(&c.addr, "addr", "127.0.0.1:8081", "the client `host:port` of any node")
	flags.BoolVar(&c.json, "json", false, "print JSON, for scripts")
}

func (c *clientFlags) target() (dial.Target, error) { return dial.Target{Addr: c.addr}, nil }

// printJSON prints one value on one line.
func printJSON[T any](out io.Writer, value T) error { return json.NewEncoder(out).Encode(value) }
