package main

import (
	"log/slog"
	"os"

	"github.com/spf13/pflag"
)

// logFlags are the flags of every command that runs nodes.
type logFlags struct{ level slog.Level }

func (l *logFlags) add(flags *pflag.FlagSet, level slog.Level) {
	flags.TextVar(&l.level, "log-level", level, "least `level` to log: debug, info, warn or error")
}

func (l *logFlags) logger() *slog.Logger {
	return slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: l.level}))
}
