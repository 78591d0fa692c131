package main

import (
	"github.com/spf13/pflag"

	"github.com/kindred-db/kindred/placement"
)

// settingsFlags are the cluster's settings, as a command line gives them.
type settingsFlags struct {
	placement.Settings
	// concurrency is nil unless it was given, since its default depends on the mode.
	concurrency *placement.Concurrency
}

func (s *settingsFlags) add(flags *pflag.FlagSet, defaults placement.Settings) {
	flags.TextVar(&s.Mode, "mode", defaults.Mode, "the `rules` to keep: classic, or firestore for strong global queries and no limits on groups")
	flags.Func("concurrency", "the `kind` in firestore mode: pessimistic transactions lock what they read, optimistic ones abort on a conflict (default pessimistic on entering that mode)",
		func(text string) error {
			s.concurrency = new(placement.Concurrency)
			return s.concurrency.UnmarshalText([]byte(text))
		})
	flags.Float64Var(&s.CommitRate, "group-commit-rate", defaults.CommitRate, "commits a second that one entity group sustains in classic mode; 0 lifts the ceiling")
	flags.IntVar(&s.CommitBurst, "group-commit-burst", defaults.CommitBurst, "commits that a rested entity group takes at once")
	flags.BoolVar(&s.RequireIndexes, "require-indexes", defaults.RequireIndexes, "refuse the queries that Google refuses for want of a composite index")
	flags.TextVar(&s.History, "history", defaults.History, "the `time` for which changed and deleted entities can be read and brought back, from 1h to 35d")
}

// founding returns the settings of a new cluster.
func (s *settingsFlags) founding() placement.Settings {
	classic := s.Settings
	classic.Mode = placement.Classic
	return classic.InMode(s.Mode, s.concurrency)
}
