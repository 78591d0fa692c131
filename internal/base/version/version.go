// Package version says which build of Kindred is running.
package version

import (
	"cmp"
	"runtime/debug"
)

// The linker sets these for scripts/release and for an image, where the go command may see no clone.
var release, commit string

// unversioned is what the go command records when it knows no version.
const unversioned = "(devel)"

// String returns the release's name, or else the version that the go command recorded, or else one made of the commit.
func String() string { return describe(release, commit, recorded()).version }

// Commit returns the start of the commit's hash, marked if the tree had changes. It is empty under go run and go test.
func Commit() string { return describe(release, commit, recorded()).commit }

func recorded() *debug.BuildInfo {
	info, _ := debug.ReadBuildInfo()
	return cmp.Or(info, new(debug.BuildInfo))
}

type build struct{ version, commit string }

func describe(release, commit string, info *debug.BuildInfo) build {
	b := build{cmp.Or(release, info.Main.Version, unversioned), cmp.Or(commit, commitOf(info))}
	if b.version == unversioned && b.commit != "" {
		b.version = "devel-" + b.commit
	}
	return b
}

func commitOf(info *debug.BuildInfo) string {
	const shown = 12
	var hash, mark string
	for _, s := range info.Settings {
		switch {
		case s.Key == "vcs.revision":
			hash = s.Value[:min(len(s.Value), shown)]
		case s.Key == "vcs.modified" && s.Value == "true":
			mark = "-dirty"
		}
	}
	return hash + mark
}
