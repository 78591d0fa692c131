// Package version says which build of Kindred is running.
package version

import "runtime/debug"

// release is set by scripts/release, through the linker.
var release string

// String returns the release's name, or else the version that the go command recorded.
func String() string {
	if info, ok := debug.ReadBuildInfo(); release == "" && ok {
		return info.Main.Version
	}
	return release
}
