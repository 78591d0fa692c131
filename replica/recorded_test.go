package replica

import (
	"bytes"
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"
	"github.com/google/go-cmp/cmp"

	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/testkit/codectest"
	qt "github.com/kindred-db/kindred/internal/testkit/querymodel"
	"github.com/kindred-db/kindred/placement"
)

var record = flag.Bool("record", false, "write the log of this version's highest level, which must not have been released")

// recording is a log that some release applied to an empty group, and what came of it.
type recording struct {
	entries []recordedEntry
	rows    map[string]string
}

type recordedEntry struct {
	stamp                  hlc.Timestamp
	command, result, state []byte
}

// readRecordings reads a file of them, parted by empty lines.
func readRecordings(t *testing.T, path string) (all []recording) {
	for text := range strings.SplitSeq(strings.TrimSpace(string(must(os.ReadFile(path)))), "\n\n") {
		recorded := recording{rows: map[string]string{}}
		for line := range strings.Lines(text) {
			if row, isRow := strings.CutPrefix(line, "row "); isRow {
				key, value, _ := strings.Cut(row, "=")
				recorded.rows[string(codectest.Hex(t, key))] = string(codectest.Hex(t, value))
			} else if line[0] != '#' {
				var e recordedEntry
				must(fmt.Sscanf(line, "%d %x %x %x", &e.stamp, &e.command, &e.result, &e.state))
				recorded.entries = append(recorded.entries, e)
			}
		}
		all = append(all, recorded)
	}
	return all
}

func readFirstRelease(t *testing.T) recording { return readRecordings(t, "testdata/format1.log")[0] }

func latestLog() string { return fmt.Sprintf("testdata/level%d.log", placement.SupportedLevels().Max) }

const recordAgain = "if its level has not been released, run: go test ./replica -run Recorded -record"

// One replica may apply an entry before an upgrade, and another after it.
func TestRecordedLogsGiveTheBytesThatTheyFirstGave(t *testing.T) {
	if *record {
		check(os.WriteFile(latestLog(), recordLogs(t), 0o600))
	}
	for _, path := range must(filepath.Glob("testdata/*.log")) {
		rows := 0
		for i, recorded := range readRecordings(t, path) {
			s := newStore()
			for _, e := range recorded.entries {
				s.restart()
				got := s.applyEntry(scriptGroup, e.stamp, e.command)
				if !bytes.Equal(got.Result, e.result) || !bytes.Equal(got.State, e.state) {
					t.Fatalf("%s, log %d: entry %d gave %q and %q, want %q and %q; %s", path, i, e.stamp, got.Result, got.State, e.result, e.state, recordAgain)
				}
			}
			if diff := cmp.Diff(recorded.rows, rowsOf(s.engine, replicated...)); diff != "" {
				t.Fatalf("%s, log %d: rows (-want +got):\n%s%s", path, i, diff, recordAgain)
			}
			rows += len(recorded.rows)
		}
		if rows == 0 {
			t.Errorf("%s has no rows", path)
		}
	}
}

func TestEveryCommandIsRecorded(t *testing.T) {
	recorded := map[byte]bool{}
	for _, log := range readRecordings(t, latestLog()) {
		for _, e := range log.entries {
			recorded[e.command[0]] = true
		}
	}
	for op := range Op(opMask + 1) {
		encoded := (&Command{Op: op}).Encode()
		if _, err := decodeCommand(encoded); err == nil && !recorded[encoded[0]] {
			t.Errorf("%s lacks command %#x; give it a script, and %s", latestLog(), encoded[0], recordAgain)
		}
	}
}

// recordLogs applies each script, the first release's commands in their present version, and every way to rewrite properties.
func recordLogs(t *testing.T) []byte {
	out := bytes.NewBufferString("# Logs of one group, and what this level makes of them. Once the level is released, never regenerate this.\n" +
		"# Each entry is: stamp, command, result, the group's state afterwards.\n")
	one := func(name string, play func(*store)) {
		fmt.Fprintf(out, "# %s\n", name)
		s := newStore()
		s.applied = func(e recordedEntry) { fmt.Fprintf(out, "%d %x %x %x\n", e.stamp, e.command, e.result, e.state) }
		play(s)
		rows := rowsOf(s.engine, replicated...)
		for _, key := range slices.Sorted(maps.Keys(rows)) {
			fmt.Fprintf(out, "row %x=%x\n", key, rows[key])
		}
		out.WriteString("\n")
	}
	for _, path := range must(filepath.Glob("testdata/*.txt")) {
		one(filepath.Base(path), func(s *store) { s.runScript(string(must(os.ReadFile(path))), func(*store) {}) })
	}
	one("The commands of format 1", func(s *store) {
		for _, e := range readFirstRelease(t).entries {
			c := must(decodeCommand(e.command))
			c.version1 = false
			s.applyEntry(scriptGroup, e.stamp, c.Encode())
		}
	})
	one("Transforms and masks", (*store).rewriteProperties)
	return out.Bytes()
}

// rewriteProperties makes apply encode properties itself, so that the encoder is pinned too.
func (s *store) rewriteProperties() {
	list := &pb.ArrayValue{Values: []*pb.Value{qt.Value(2), qt.Value("b")}}
	transforms := []*pb.PropertyTransform{
		{Property: "n", TransformType: &pb.PropertyTransform_Increment{Increment: qt.Value(1.5)}},
		{Property: "n", TransformType: &pb.PropertyTransform_Maximum{Maximum: qt.Value(9)}},
		{Property: "inner.n", TransformType: &pb.PropertyTransform_Minimum{Minimum: qt.Value(-1)}},
		{Property: "at", TransformType: &pb.PropertyTransform_SetToServerValue{SetToServerValue: pb.PropertyTransform_REQUEST_TIME}},
		{Property: "list", TransformType: &pb.PropertyTransform_AppendMissingElements{AppendMissingElements: list}},
		{Property: "list", TransformType: &pb.PropertyTransform_RemoveAllFromArray{RemoveAllFromArray: list}},
	}
	for i, transform := range transforms {
		key := keyIn("g", i+1)
		s.put(key, qt.Props{
			"n": 1, "text": "é", "long": qt.Unindexed("x"), "blob": []byte{0, 255}, "yes": true, "none": nil, "real": -0.25,
			"key": key, "list": []any{1, "b", 2.0}, "inner": qt.Props{"z": 1, "n": 3, "a": "first"},
		})
		m := upsertOf(qt.Entity(key, qt.Props{"text": "new", "inner": qt.Props{"a": 2}}))
		m.PropertyMask, m.PropertyTransforms = &pb.PropertyMask{Paths: []string{"text", "yes", "inner.a"}}, []*pb.PropertyTransform{transform}
		if res := s.commit(m); res.Status != Committed {
			panic(fmt.Sprintf("a transform gave %+v", res))
		}
	}
}
