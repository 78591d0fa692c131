package exportfile

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"regexp"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"google.golang.org/protobuf/encoding/protojson"

	"github.com/kindred-db/kindred/internal/base/dberr"
)

// ReadJSONLines yields the entities of a stream that has one to a line, as
// Source.Entities does. Errors call the stream name. Keys may be incomplete.
func ReadJSONLines(name string, in io.Reader) iter.Seq2[*pb.Entity, error] {
	return sequence(func(visit visitor) error { return readJSONLines(name, in, visit) })
}

// jsonError matches the parts of protojson's messages that would mislead: to it, every line is the first.
var jsonError = regexp.MustCompile(`^proto:[\s\x{a0}]*(?:syntax error )?(?:\(line 1:(\d+)\): )?`)

func readJSONLines(name string, in io.Reader, visit visitor) error {
	// Room for the 20 levels of entities that the API allows, each in an array.
	options := protojson.UnmarshalOptions{RecursionLimit: 200}
	lines := bufio.NewScanner(transform.NewReader(in, unicode.BOMOverride(transform.Nop)))
	lines.Buffer(nil, maxRecordBytes)
	number := 1
	for ; lines.Scan(); number++ {
		if len(bytes.TrimSpace(lines.Bytes())) == 0 {
			continue
		}
		entity := &pb.Entity{}
		if err := options.Unmarshal(lines.Bytes(), entity); err != nil {
			if lines.Err() != nil {
				break // The line was cut short by the failure to read it.
			}
			return dberr.Invalidf("%s:%d: expected one entity on the line, in the API's JSON form: %.200s%s",
				name, number, describeJSONError(err), remedy(lines.Bytes()))
		}
		if len(entity.GetKey().GetPath()) == 0 {
			return dberr.Invalidf("%s:%d: the entity has no key", name, number)
		}
		if err := visit(entity); err != nil {
			return err
		}
	}
	if err := lines.Err(); errors.Is(err, bufio.ErrTooLong) {
		return dberr.Invalidf("%s:%d: the line is longer than %d bytes", name, number, maxRecordBytes)
	} else if err != nil {
		return fmt.Errorf("%s:%d: %w", name, number, err)
	}
	return nil
}

func describeJSONError(err error) string {
	message := err.Error()
	prefix := jsonError.FindStringSubmatch(message)
	if prefix == nil {
		return message
	}
	message = message[len(prefix[0]):]
	if prefix[1] != "" {
		return "column " + prefix[1] + ": " + message
	}
	return message
}

// usualMistakes are what common tools write in place of the API's JSON.
var usualMistakes = []struct {
	pattern *regexp.Regexp
	remedy  string
}{
	{regexp.MustCompile(`^\s*\[`), "to turn a JSON array into lines, use jq -c '.[]'"},
	{regexp.MustCompile(`^\s*\{\s*$`), "to put each entity on one line, use jq -c ."},
	{regexp.MustCompile(`"double_?[vV]alue"\s*:\s*(NaN|-?Infinity)`), `NaN and Infinity go in quotes`},
	{regexp.MustCompile(`"timestamp_?[vV]alue"\s*:\s*"([\d-]+( [^"]*)?|[\d-]+T[\d:.]+([+-]\d{2,4})?)"`), "a time needs a T and a zone, as in 2024-05-31T13:45:00Z or 2024-05-31T15:45:00+02:00"},
}

func remedy(line []byte) string {
	for _, mistake := range usualMistakes {
		if mistake.pattern.Match(line) {
			return "; " + mistake.remedy
		}
	}
	return ""
}

// JSONLinesWriter writes one entity to a line. Equal entities give equal lines.
type JSONLinesWriter struct {
	out    *bufio.Writer
	spaced []byte
	line   bytes.Buffer
}

// NewJSONLinesWriter returns a buffered writer. The caller must call Flush.
func NewJSONLinesWriter(out io.Writer) *JSONLinesWriter {
	return &JSONLinesWriter{out: bufio.NewWriterSize(out, 64<<10)}
}

// Write adds an entity.
func (w *JSONLinesWriter) Write(entity *pb.Entity) (err error) {
	// protojson sorts properties, but varies its spaces from build to build on purpose.
	w.line.Reset()
	if w.spaced, err = (protojson.MarshalOptions{}).MarshalAppend(w.spaced[:0], entity); err == nil {
		err = json.Compact(&w.line, w.spaced)
	}
	if w.line.Len() >= maxRecordBytes {
		err = errTooLong
	}
	if err != nil {
		return unwritable(entity.GetKey(), err)
	}
	w.line.WriteByte('\n')
	_, err = w.out.Write(w.line.Bytes())
	return err
}

// Flush writes what is buffered.
func (w *JSONLinesWriter) Flush() error { return w.out.Flush() }
