package version

import (
	"runtime/debug"
	"testing"
)

func TestEachKindOfBuildNamesItsCommit(t *testing.T) {
	noClone := &debug.BuildInfo{Main: debug.Module{Version: "(devel)"}}
	clone := func(modified string) *debug.BuildInfo {
		return &debug.BuildInfo{Main: debug.Module{Version: "v0.1.0"}, Settings: []debug.BuildSetting{
			{Key: "vcs.revision", Value: "0123456789abcdef0123"}, {Key: "vcs.modified", Value: modified},
		}}
	}
	for kind, c := range map[string]struct{ got, want build }{
		"an archive":      {describe("v2.0.0", "abc", clone("false")), build{"v2.0.0", "abc"}},
		"an image":        {describe("", "abc", noClone), build{"devel-abc", "abc"}},
		"a clone":         {describe("", "", clone("false")), build{"v0.1.0", "0123456789ab"}},
		"a changed clone": {describe("", "", clone("true")), build{"v0.1.0", "0123456789ab-dirty"}},
		"go run":          {describe("", "", noClone), build{"(devel)", ""}},
	} {
		if c.got != c.want {
			t.Errorf("%s is %v, want %v", kind, c.got, c.want)
		}
	}
}
