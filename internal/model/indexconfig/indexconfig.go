// Package indexconfig reads composite index definitions from index.yaml and
// datastore-indexes.xml, and writes them to index.yaml.
package indexconfig

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/model/index"
)

const (
	maxFileBytes = 1 << 20
	maxMistakes  = 20
)

// Load reads the file at path with Parse.
func Load(path string) ([]index.Definition, error) {
	data, err := readFile(path)
	if err != nil {
		return nil, err
	}
	return Parse(path, data)
}

// readFile reads just enough for Parse to refuse a file that is too long.
func readFile(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return io.ReadAll(io.LimitReader(f, maxFileBytes+1))
}

// Parse returns the distinct indexes of a file in either format, in file order
// and without IDs. Its error is a dberr.Invalid with a line "name:line: cause"
// for each mistake.
func Parse(name string, data []byte) ([]index.Definition, error) {
	if len(data) > maxFileBytes {
		return nil, dberr.Invalidf("%s: an index file may have at most %d bytes", name, maxFileBytes)
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return nil, dberr.Invalidf("%s: %v", name, err)
	}
	r := &reader{name: name, seen: definitionSet{}}
	if bytes.HasPrefix(bytes.TrimSpace(text), []byte("<")) {
		r.readXML(text)
	} else {
		r.readYAML(text)
	}
	if len(r.mistakes) > 0 {
		return nil, errors.Join(r.mistakes...)
	}
	return r.definitions, nil
}

// definitionSet holds definitions, whatever their IDs.
type definitionSet map[string]bool

// add adds d, and reports whether it is new.
func (s definitionSet) add(d index.Definition) bool {
	key := d.YAML()
	known := s[key]
	s[key] = true
	return !known
}

// reader gathers one file's indexes and mistakes, with the rules that the formats share.
type reader struct {
	name        string
	definitions []index.Definition
	seen        definitionSet
	mistakes    []error
}

func (r *reader) mistake(line int, format string, args ...any) {
	if !r.gaveUp() {
		r.mistakes = append(r.mistakes, dberr.Invalidf("%s:%d: %s", r.name, line, fmt.Sprintf(format, args...)))
	}
}

func (r *reader) gaveUp() bool { return len(r.mistakes) >= maxMistakes }

// entry adds the index that read returns. One misspelt field is one mistake:
// what its absence does to the index is not reported as well.
func (r *reader) entry(line int, read func() index.Definition) {
	before := len(r.mistakes)
	d := read()
	if len(r.mistakes) > before {
		return
	}
	if d.Kind == "" {
		r.mistake(line, "an index needs a kind")
	} else if err := d.Validate(); err != nil {
		r.mistake(line, "%v", err)
	} else if r.seen.add(d) {
		r.definitions = append(r.definitions, d)
	}
}

func (r *reader) ancestor(line int, text string) bool {
	switch strings.ToLower(text) {
	case "yes", "true", "on":
		return true
	case "no", "false", "off":
	default:
		r.mistake(line, "ancestor is %.40q; expected yes, no, true or false", text)
	}
	return false
}

func (r *reader) descending(line int, text string) bool {
	switch strings.ToLower(text) {
	case "desc", "descending":
		return true
	case "asc", "ascending":
	default:
		r.mistake(line, "direction is %.40q; expected asc or desc", text)
	}
	return false
}
