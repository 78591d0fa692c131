package main

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/kindred-db/kindred/kindredtest"
)

// session runs the commands that read and write entities, in this process, against a cluster of its own.
type session struct {
	*testing.T
	addr string
}

func newSession(t *testing.T) session {
	t.Setenv("DATASTORE_PROJECT_ID", "demo")
	return session{t, kindredtest.New(t, kindredtest.Nodes(1)).Addr(0)}
}

func (s session) try(input string, args ...string) (string, error) {
	root, _ := newRoot()
	var out bytes.Buffer
	root.SetIn(strings.NewReader(input))
	root.SetOut(&out)
	root.SetErr(&out)
	root.SetArgs(append(args, "--addr", s.addr))
	err := root.ExecuteContext(s.Context())
	return out.String(), err
}

// expect returns the groups of a pattern that the output must match.
func (s session) expect(pattern, input string, args ...string) []string {
	s.Helper()
	out, err := s.try(input, args...)
	match := regexp.MustCompile(pattern).FindStringSubmatch(out)
	if err != nil || match == nil {
		s.Fatalf("kindred %q: %v; want %s in:\n%.2000s", args, err, pattern, out)
	}
	return match
}

func (s session) refuse(usage bool, text, input string, args ...string) {
	s.Helper()
	_, err := s.try(input, args...)
	if _, misused := errors.AsType[usageError](err); err == nil || misused != usage || !strings.Contains(err.Error(), text) {
		s.Errorf("kindred %q: %v; want %q, as a usage error: %v", args, err, text, usage)
	}
}

func TestLiteralsComeBackAsTheyWereWritten(t *testing.T) {
	s := newSession(t)
	for _, literal := range []string{
		"9223372036854775807", "-9223372036854775808", "4.0", "-0.0", "1e+300", "TRUE", "NULL", `'it''s\n'`, "BLOB('AP_-')",
		"DATETIME('2024-05-31T01:02:03.000004Z')", "GEOPT(1.5, -2.0)", "KEY(NAMESPACE('n'), Book, 'a', Page, 7)", "ARRAY(1, 'two')",
	} {
		s.expect(`Wrote KEY\(Thing, 1\)`, "", "put", "Thing, 1", "p:="+literal)
		s.expect(`\n +p +`+regexp.QuoteMeta(literal)+"\n$", "", "get", "Thing, 1")
		line := s.expect(`^\{.*\}\n$`, "", "get", "Thing, 1", "--json")[0]
		s.expect(`Deleted`, "", "delete", "Thing, 1")
		s.expect(`Wrote`, "\ufeff\r\n"+line, "put", "-")
		s.expect("^"+regexp.QuoteMeta(line)+"$", "", "query", "SELECT * FROM Thing", "--json")
	}
}

func TestPutGetAndDelete(t *testing.T) {
	s := newSession(t)
	wrote := s.expect(`Wrote (KEY\(Book, 'a', Note, \d+\)) at version (\d+)`, "", "put", "Book, 'a', Note", "text=x=\x1b[2J", "long="+strings.Repeat("y", 2000), "--unindexed", "long")
	key, version := wrote[1], wrote[2]
	s.expect(`y' \(not indexed\)\n +text +'x=\\x1b\[2J'`, "", "get", key)
	s.expect(`'y{59}\.\.\. +'x=\\x1b`, "", "query", "SELECT * FROM Note")
	s.expect(`Wrote`, "", "put", key, "text=second", "--if-version", version)
	s.refuse(false, "left alone", "", "put", key, "text=third", "--if-version", version)
	s.refuse(false, "left alone", "", "delete", key, "--if-version", version)
	s.expect(`'second'`, "", "get", key)
	s.refuse(false, "does not exist", "", "get", key, "--namespace", "other")

	s.refuse(true, "expected", "", "delete", key, "Note")
	s.expect(`'second'`, "", "get", key)
	s.refuse(true, "neither NAME=TEXT", "", "put", key, "text")
	s.refuse(true, "given twice", "", "put", key, "a=1", "a:=1")
	s.refuse(true, "fits 64 bits", "", "put", key, "a:=9223372036854775808")
	s.refuse(false, "standard input:1", "{", "put", "-")
	t.Setenv("DATASTORE_PROJECT_ID", "")
	s.refuse(true, "--project", "", "put", "Note")
}

func TestQueryPagesAndRunsScripts(t *testing.T) {
	s := newSession(t)
	var lines strings.Builder
	for i := 1; i <= 12; i++ { // Large enough to take several batches.
		fmt.Fprintf(&lines, `{"key":{"path":[{"kind":"Row","id":"%d"}]},"properties":{"n":{"integerValue":"%d"},"pad":{"stringValue":"%s","excludeFromIndexes":true}}}`+"\n",
			i, i, strings.Repeat("z", 600_000))
	}
	s.expect(`Row, 12`, lines.String(), "put", "-")
	s.expect(`(?s)^__key__ +n +pad\nKEY\(Row, 10\).*KEY\(Row, 2\)[^\n]*\nResults: 9\n$`, "", "query", "SELECT * FROM Row ORDER BY n DESC LIMIT 9 OFFSET 2")
	s.expect(`^total\n78\nResults: 0\n$`, "\ufeffSELECT SUM(n) AS total FROM Row;\r\n\r\nSELECT * FROM Other\r\n", "query")
	s.expect(`\(n ASC, __name__`, "", "query", "SELECT * FROM Row ORDER BY n DESC", "--explain")
	s.expect(`^total\n3\nResults: 0\n$`, "AGGREGATE SUM(n) AS total OVER (\n  SELECT * FROM Row\n  WHERE n < 3)\nSELECT *\nFROM Other", "query")
	s.refuse(false, "standard input:2: GQL line 1", "SELECT * FROM Other\nSELECT FROM\n", "query")
	s.refuse(true, "GQL line 1", "", "query", "SELECT FROM")
}

func TestRecommendedIndexIsPrintedReadyToPaste(t *testing.T) {
	s := session{t, kindredtest.New(t, kindredtest.Nodes(1), kindredtest.RequireIndexes()).Addr(0)}
	s.refuse(false, "\n- kind: Task\n", "", "query", "--project", "demo", "SELECT * FROM Task ORDER BY __key__ DESC")
}
