package exportfile

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
	"testing/iotest"
	"time"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/model/appengine"
)

const (
	overallFile = "e.overall_export_metadata"
	setFile     = "all_namespaces/all_kinds/all_namespaces_all_kinds.export_metadata"
	outputFile  = "all_namespaces/all_kinds/output-0"
)

func parse(t testing.TB, format string, args ...any) *pb.Entity {
	t.Helper()
	e := &pb.Entity{}
	must(t, prototext.Unmarshal(fmt.Appendf(nil, format, args...), e))
	return e
}

func sample(t testing.TB, namespace, kind string) *pb.Entity {
	return parse(t, `key{partition_id{project_id:"p" namespace_id:%q} path{kind:"Root" id:1} path{kind:%q name:"n"}}
		properties{key:"b" value{integer_value:1}} properties{key:"a" value{string_value:"<é>"}}`, namespace, kind)
}

func pair(t testing.TB) []*pb.Entity { return []*pb.Entity{sample(t, "", "A"), sample(t, "", "B")} }

// inMemory returns the files of an export of pair.
func inMemory(t testing.TB) fstest.MapFS {
	dir := writeExport(t, Filter{}, slices.Values(pair(t)))
	files := fstest.MapFS{}
	for _, name := range []string{overallFile, setFile, outputFile} {
		data, err := os.ReadFile(filepath.Join(dir, name))
		must(t, err)
		files[name] = &fstest.MapFile{Data: data}
	}
	return files
}

func readFS(fsys fs.FS, name string) ([]*pb.Entity, error) {
	s, err := OpenFS(fsys, name)
	if err != nil {
		return nil, err
	}
	return collect(s.Entities())
}

func checkError(t *testing.T, err error, kind dberr.Kind, want string) {
	t.Helper()
	if !dberr.Is(err, kind) || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want an error of kind %d with %q", err, kind, want)
	}
}

func TestEveryWayToNameAnExport(t *testing.T) {
	want := pair(t)
	dir := writeExport(t, Filter{}, slices.Values(want))
	link := filepath.Join(t.TempDir(), "latest")
	must(t, os.Symlink(dir, link))
	for _, path := range []string{dir, link, filepath.Dir(dir), filepath.Join(dir, overallFile), filepath.Join(dir, setFile)} {
		checkReads(t, path, Filter{}, want)
	}

	second := filepath.Join(filepath.Dir(dir), "second")
	must(t, os.CopyFS(second, os.DirFS(dir)))
	_, err := Open(filepath.Dir(dir))
	checkError(t, err, dberr.Invalid, "holds 2 exports")
	must(t, os.Remove(filepath.Join(second, overallFile)))
	checkReads(t, second, Filter{}, want)
	_, err = Open(t.TempDir())
	checkError(t, err, dberr.Invalid, "is not an export")
}

func TestEmptyExportHasGooglesBytes(t *testing.T) {
	dir := writeExport(t, Filter{}, slices.Values([]*pb.Entity{}))
	got, err := os.ReadFile(filepath.Join(dir, overallFile))
	if want := "\xb8\x6d\x44\x4e\x01\x00\x01\x33\x05\x2b\x28\x43\x00\x00\x01"; string(got) != want {
		t.Errorf("got %x, %v; want %x", got, err, want)
	}
	checkReads(t, dir, Filter{}, nil)
}

func TestFilters(t *testing.T) {
	awkward := "../" + strings.Repeat("é", 700)
	all := []*pb.Entity{sample(t, "", "A"), sample(t, "x", "A"), sample(t, "x", awkward), sample(t, "y", "A"), sample(t, "x", "B")}
	filter := Filter{Kinds: []string{"A", awkward, "Absent"}, Namespaces: []string{"", "x"}}
	checkReads(t, writeExport(t, Filter{}, slices.Values(all)), filter, all[:3])
	checkReads(t, writeJSONLines(t, slices.Values(all)), filter, all[:3])

	dir := writeExport(t, filter, slices.Values(all))
	checkReads(t, dir, Filter{}, all[:3])
	s, err := Open(dir)
	must(t, err)
	defer s.Close()
	s.Select(Filter{Kinds: []string{"A"}, Namespaces: []string{"x"}})
	info, err := os.Stat(filepath.Join(dir, "namespace_x/kind_A/output-0"))
	must(t, err)
	if s.Count() != 1 || s.Size() != info.Size() {
		t.Errorf("selected %d entities in %d bytes, want 1 in %d", s.Count(), s.Size(), info.Size())
	}
}

func TestUnfinishedExportIsRefused(t *testing.T) {
	parent, err := os.OpenRoot(t.TempDir())
	must(t, err)
	defer parent.Close()
	name := Name(time.Date(2024, 5, 31, 13, 45, 0, 120_000_000, time.UTC))
	w, err := CreateIn(parent, name, Filter{})
	must(t, err)
	defer w.Close()
	must(t, w.Write(sample(t, "", "A")))
	checkError(t, w.Write(parse(t, `key{path{kind:"A" id:1}} properties{key:"v" value{}}`)), dberr.Invalid, `[A: 1]: property "v": it has no value`)
	_, err = w.Finish()
	checkError(t, err, dberr.Invalid, "it has no value")

	_, err = OpenFS(parent.FS(), ".")
	checkError(t, err, dberr.Invalid, "2024-05-31T13-45-00_12000: this export was never finished")
	_, err = CreateIn(parent, name, Filter{})
	checkError(t, err, dberr.Exists, "is not empty")
	if _, err := CreateIn(parent, "../outside", Filter{}); err == nil {
		t.Error("an export was started outside its root")
	}
}

func TestEveryCutAndFlipIsAnError(t *testing.T) {
	files := inMemory(t)
	for name, file := range files {
		whole := file.Data
		for i := range whole {
			file.Data = whole[:i]
			_, err := readFS(files, ".")
			checkError(t, err, dberr.Invalid, name+": offset ")
			if name == setFile {
				continue // It has no checksum.
			}
			file.Data = slices.Clone(whole)
			file.Data[i] ^= 0x10
			_, err = readFS(files, ".")
			checkError(t, err, dberr.Invalid, name+": offset ")
		}
		file.Data = whole
	}
}

func TestDamageIsFoundWithoutOverallMetadata(t *testing.T) {
	files := inMemory(t)
	delete(files, overallFile)
	two := files[outputFile].Data
	long := appendRecord(nil, 0, make([]byte, 2*blockSize))
	for want, data := range map[string][]byte{
		fmt.Sprintf("offset %d: the file ends inside", len(two)/2): two[:len(two)/2+3],
		fmt.Sprintf("offset %d: the checksum", len(two)):           slices.Concat(two, zeros[:100]),
		"offset 0: the checksum":                                   slices.Concat(zeros[:], two),
		"offset 0: the file ends inside":                           long[:blockSize],
		"offset 0: a fragment of type 3":                           long[blockSize:],
		"offset 32768: a fragment of type 1":                       slices.Concat(long[:blockSize], two),
		"offset 0: the record is not an entity":                    appendRecord(nil, 0, []byte("\xff")),
		"offset 0: the entity has no key":                          appendRecord(nil, 0, nil),
	} {
		files[outputFile].Data = data
		_, err := readFS(files, ".")
		checkError(t, err, dberr.Invalid, outputFile+": "+want)
	}
}

func TestSummaryIsChecked(t *testing.T) {
	files := inMemory(t)
	// Google's service pads its files, and gives the size of their records alone.
	two := files[outputFile].Data
	recordBytes := int64(len(two) - 2*headerSize)
	files[outputFile].Data = slices.Concat(two, zeros[len(two):])

	for _, c := range []struct {
		summary
		want string
	}{
		{summary{path: setFile, entities: 2, bytes: recordBytes}, ""},
		{summary{path: strings.ReplaceAll(setFile, "/", `\`), entities: 2, bytes: blockSize}, ""},
		{summary{path: setFile, entities: 3, bytes: recordBytes}, "output-0: offset 32768: the set ends with 2 entities"},
		{summary{path: setFile, entities: 2, bytes: recordBytes - 1}, "output-0: offset 32768: the set ends with"},
		{summary{path: "../" + setFile}, "leads outside"},
		{summary{path: `a\..\..\b`}, "leads outside"},
		{summary{path: "/" + setFile}, "leads outside"},
		{summary{path: "all_namespaces"}, "not a regular file"},
	} {
		files[overallFile].Data = encodeOverall([]summary{c.summary})
		got, err := readFS(files, overallFile)
		if c.want != "" {
			checkError(t, err, dberr.Invalid, c.want)
		} else if err != nil || len(got) != 2 {
			t.Errorf("%+v: got %d entities and %v, want 2", c.summary, len(got), err)
		}
	}
	files[overallFile].Data = encodeOverall([]summary{{path: setFile}, {path: "./" + setFile}})
	_, err := OpenFS(files, ".")
	checkError(t, err, dberr.Invalid, "listed twice")
}

func TestLinksStayInside(t *testing.T) {
	dir := writeExport(t, Filter{}, slices.Values(pair(t)))
	inside, outside := filepath.Join(dir, outputFile), filepath.Join(filepath.Dir(dir), "outside")
	must(t, os.Rename(inside, outside))
	_, err := Open(dir)
	checkError(t, err, dberr.NotFound, inside)
	must(t, os.Symlink("../../../outside", inside))
	_, err = Open(dir)
	checkError(t, err, dberr.Invalid, inside+": path escapes")
}

const sampleLine = `{"key":{"partitionId":{"projectId":"p"},"path":[{"kind":"Root","id":"1"},{"kind":"A","name":"n"}]},` +
	`"properties":{"a":{"stringValue":"<é>"},"b":{"integerValue":"1"}}}`

func TestJSONLines(t *testing.T) {
	var out bytes.Buffer
	w := NewJSONLinesWriter(&out)
	must(t, errors.Join(w.Write(sample(t, "", "A")), w.Flush()))
	if out.String() != sampleLine+"\n" {
		t.Errorf("wrote %q, want %q", &out, sampleLine+"\n")
	}

	read := func(text string) ([]*pb.Entity, error) { return collect(ReadJSONLines("f", strings.NewReader(text))) }
	got, err := read("\ufeff" + sampleLine + "\r\n\r\n \t\n" + sampleLine)
	if err != nil || len(got) != 2 || !proto.Equal(got[0], sample(t, "", "A")) || !proto.Equal(got[0], got[1]) {
		t.Errorf("got %v, %v", got, err)
	}
	for line, want := range map[string]string{
		`{"kee":1}`:         `column 2: unknown field "kee"`,
		"[":                 "column 1: unexpected token [",
		sampleLine[:30]:     "unexpected EOF",
		`{"properties":{}}`: "the entity has no key",

		"[" + sampleLine + "]": "jq -c '.[]'",
		"{":                    "jq -c .",
		`{"properties":{"v":{"doubleValue":NaN}}}`:                           "go in quotes",
		`{"properties":{"v":{"timestampValue":"2024-05-31 13:45:00Z"}}}`:     "needs a T and a zone",
		`{"properties":{"v":{"timestampValue":"2024-05-31T13:45:00"}}}`:      "needs a T and a zone",
		`{"properties":{"v":{"timestampValue":"2024-05-31T13:45:00+0100"}}}`: "needs a T and a zone",
	} {
		_, err := read(sampleLine + "\n\n" + line + "\n")
		checkError(t, err, dberr.Invalid, "f:3: ")
		checkError(t, err, dberr.Invalid, want)
	}
	long := sampleLine + strings.Repeat(" ", 100) + "\n" + strings.Repeat(sampleLine+"\n", 100)
	if _, err := collect(ReadJSONLines("f", iotest.TimeoutReader(strings.NewReader(long)))); !errors.Is(err, iotest.ErrTimeout) {
		t.Errorf("got %v, want the reader's error", err)
	}
}

func TestStoppingEarly(t *testing.T) {
	s, err := OpenFS(inMemory(t), ".")
	must(t, err)
	for e, err := range s.Entities() {
		if !proto.Equal(e, sample(t, "", "A")) {
			t.Errorf("got %v, %v", e, err)
		}
		break
	}
}

func TestMove(t *testing.T) {
	const shape = `key{partition_id{%[1]s namespace_id:"ns"}}
		properties{key:"deep" value{array_value{values{exclude_from_indexes:true entity_value{
			key{partition_id{%[1]s}}
			properties{key:"keyless" value{entity_value{}}}
			properties{key:"own" value{key_value{partition_id{%[1]s namespace_id:"other"}}}}}}}}}
		properties{key:"unnamed" value{key_value{%[2]s}}}
		properties{key:"sibling" value{key_value{partition_id{project_id:%[3]q database_id:"logs"}}}}
		properties{key:"foreign" value{key_value{partition_id{project_id:"q" database_id:"d"}}}}`
	const from, to = `project_id:"old" database_id:"d"`, `project_id:"new" database_id:"e"`
	got := parse(t, shape, from, "", "old")
	Move(got, "new", "e")
	if want := parse(t, shape, to, "partition_id{"+to+"}", "new"); !proto.Equal(got, want) {
		t.Errorf(" got %v\nwant %v", got, want)
	}
}

// FuzzReader tries its input as each file of an export, as JSON Lines, and
// behind a valid checksum as an entity and as a list of sets.
func FuzzReader(f *testing.F) {
	seed := inMemory(f)
	for _, file := range seed {
		f.Add(file.Data)
	}
	record, err := appengine.Append(nil, sample(f, "ns", "A"))
	must(f, err)
	f.Add(record)
	f.Add(seed[overallFile].Data[2*headerSize+1:])
	f.Add([]byte(sampleLine))

	f.Fuzz(func(t *testing.T, data []byte) {
		try := func(name string, content []byte, open string) {
			files := fstest.MapFS{overallFile: seed[overallFile], setFile: seed[setFile], outputFile: seed[outputFile]}
			files[name] = &fstest.MapFile{Data: content}
			entities, err := readFS(files, open)
			if err != nil && !dberr.Is(err, dberr.Invalid) && !dberr.Is(err, dberr.NotFound) {
				t.Fatalf("%s: the error has no kind: %v", name, err)
			}
			for _, e := range entities {
				_, err := proto.Marshal(e)
				must(t, err)
			}
		}
		try(overallFile, data, ".")
		try(overallFile, appendRecord(appendRecord(nil, 0, []byte(formatVersion)), headerSize+1, data), ".")
		try(setFile, data, ".")
		try(outputFile, data, setFile)
		try(outputFile, appendRecord(nil, 0, data), setFile)
		try("e.jsonl", data, "e.jsonl")
	})
}
