package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"time"

	"github.com/spf13/pflag"

	"github.com/kindred-db/kindred/internal/testkit/procs"
	"github.com/kindred-db/kindred/test/cmd/compare/wide"
)

// goWide is the subcommand that times every feature of Kindred through every transport.
func goWide(ctx context.Context, args []string) (err error) {
	c := wide.Config{ServerCPU: func(cluster *procs.Cluster) (time.Duration, error) {
		s, err := usage(cluster)
		return s.serverCPU, err
	}}
	var p places
	flags := pflag.NewFlagSet("scripts/bench wide", pflag.ExitOnError)
	p.add(flags)
	flags.IntVar(&c.Size, "size", 200_000, "entities in the big group; other data is in proportion")
	flags.DurationVar(&c.Duration, "duration", 400*time.Millisecond, "time to repeat each call for, on each transport")
	only := flags.String("only", "", "run only the features whose names match this `regexp`")
	if err := flags.Parse(args); err != nil || flags.NArg() > 0 {
		return errors.Join(err, errors.New("wide takes no arguments but flags"))
	}
	if c.Only, err = regexp.Compile(*only); err != nil {
		return fmt.Errorf("--only: %w", err)
	}
	if c.Dir, err = p.scratch(); err != nil {
		return err
	}
	defer os.RemoveAll(c.Dir)
	if c.Binary, err = p.binary(ctx, c.Dir); err != nil {
		return err
	}
	fmt.Printf("Three processes and the client share %s, over loopback, with fsync on.\n", machine(ctx))
	fmt.Print("Each row gives the mean time of a call, and the three nodes' processor time for each item that it handles.\n\n")
	return wide.Run(ctx, c, os.Stdout)
}
