package main

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
)

func statementsOf(in io.Reader) (ran []string, err error) {
	err = runScript("in", in, func(statement string) error {
		ran = append(ran, statement)
		if strings.Contains(statement, "bad") {
			return io.ErrNoProgress
		}
		return nil
	})
	return ran, err
}

func TestWhereStatementsEnd(t *testing.T) {
	for text, want := range map[string][]string{
		" \n;;\n":                                 nil,
		"SELECT a\nselect*\n  AGGREGATE b":        {"SELECT a", "select*", "AGGREGATE b"},
		"\ufeffSELECT\r\n selected\r\n \r\nb\r\n": {"SELECT\r\n selected", "b"},
		"a; b\nc;\nd":                             {"a", "b\nc", "d"},
		"AGGREGATE (\nSELECT a)\nSELECT b":        {"AGGREGATE (\nSELECT a)", "SELECT b"},
		"a (\n\nSELECT b\nSELECT c":               {"a (", "SELECT b", "SELECT c"},
		`a ';(' "\";" 'b'';' '\\';c`:              {`a ';(' "\";" 'b'';' '\\'`, "c"},
		"a `;(`\nSELECT 'b;\nSELECT c":            {"a `;(`", "SELECT 'b;", "SELECT c"},
		"a 'b\\\nc":                               {"a 'b\\\nc"},
	} {
		if got, err := statementsOf(strings.NewReader(text)); err != nil || !slices.Equal(got, want) {
			t.Errorf("%q ran %q, with %v; want %q", text, got, err, want)
		}
	}
}

func TestAScriptStopsAtItsFirstFailure(t *testing.T) {
	half := strings.Repeat("x", longestStatement/2) + "\n"
	for want, in := range map[string]io.Reader{
		"in:3: " + io.ErrNoProgress.Error(): strings.NewReader("a;\n\nb\nbad;c"),
		"in:2: " + io.ErrClosedPipe.Error(): io.MultiReader(strings.NewReader("a;\nc;"), iotest.ErrReader(io.ErrClosedPipe)),
		"in:1: " + errLongStatement.Error(): strings.NewReader("a;" + half + half + ";c"),
		"in:2: " + errLongStatement.Error(): strings.NewReader("a;\nc;" + strings.Repeat("x", longestStatement)),
	} {
		if ran, err := statementsOf(in); fmt.Sprint(err) != want || !slices.Contains(ran, "a") || slices.Contains(ran, "c") {
			t.Errorf("ran %.40q, with %v; want %s", ran, err, want)
		}
	}
}
