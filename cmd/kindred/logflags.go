package main

import (
	"errors"
	"fmt"
	"log/slog"
	"os"

	"github.com/spf13/pflag"
)

// logFlags are the flags of every command that runs nodes.
type logFlags struct {
	level  slog.Level
	format logFormat
}

func (l *logFlags) add(flags *pflag.FlagSet, level slog.Level) {
	flags.TextVar(&l.level, "log-level", level, "least `level` to log: debug, info, warn or error")
	flags.TextVar(&l.format, "log-format", logFormat("text"), "the `form` of the log's lines: text or json")
}

func (l *logFlags) logger() *slog.Logger { return l.loggerAt(l.level) }

func (l *logFlags) loggerAt(level slog.Level) *slog.Logger {
	options := &slog.HandlerOptions{Level: level}
	if l.format == "json" {
		options.ReplaceAttr = asText
		return slog.New(slog.NewJSONHandler(os.Stderr, options))
	}
	return slog.New(slog.NewTextHandler(os.Stderr, options))
}

// asText has JSON show an ID or a key as the text form does, and not as a number or bytes.
func asText(_ []string, a slog.Attr) slog.Attr {
	if named, ok := a.Value.Any().(fmt.Stringer); ok && a.Value.Kind() != slog.KindTime {
		a.Value = slog.StringValue(named.String())
	}
	return a
}

type logFormat string

func (f logFormat) MarshalText() ([]byte, error) { return []byte(f), nil }

func (f *logFormat) UnmarshalText(text []byte) error {
	*f = logFormat(text)
	if *f != "text" && *f != "json" {
		return errors.New("give text or json")
	}
	return nil
}
