package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// longestStatement is above GQL's own limit, so it only bounds what is held.
const longestStatement = 2 << 20

var (
	errLongStatement = fmt.Errorf("the query is longer than %d bytes", longestStatement)

	// opening matches the reserved words that, outside parentheses, only a query's start can have.
	opening = regexp.MustCompile(`^\s*(?i:SELECT|AGGREGATE)(\s|\*|$)`)
	// piece matches quoted text, which never spans lines, a mark, or a run of anything else.
	piece = regexp.MustCompile(`(?s)'(\\.|[^\\'])*['\\]?|"(\\.|[^\\"])*["\\]?|` + "`(\\\\.|[^\\\\`])*[`\\\\]?|[();]|[^'\"`();]+")
)

// script gathers lines of GQL into statements, and runs each as soon as it has ended.
type script struct {
	name string
	run  func(statement string) error

	pending strings.Builder
	// line is the one being read, and first is where the pending statement starts.
	line, first int
	// depth counts the pending statement's open parentheses.
	depth int
}

// runScript runs statements until one fails. Each ends at a semicolon, a blank line, a line that opens another, or the end.
func runScript(name string, in io.Reader, run func(statement string) error) error {
	s := &script{name: name, run: run}
	// A reader of lines, unlike a scanner, tells a last line from one that a failure cut short.
	lines := bufio.NewReaderSize(transform.NewReader(in, unicode.BOMOverride(transform.Nop)), longestStatement)
	for s.line = 1; ; s.line++ {
		line, err := lines.ReadSlice('\n')
		ended := errors.Is(err, io.EOF)
		if errors.Is(err, bufio.ErrBufferFull) {
			err = errLongStatement
		}
		if err != nil && !ended {
			return s.errorAt(s.line, err)
		}
		if err := s.add(string(line)); err != nil {
			return err
		}
		if ended {
			return s.finish()
		}
	}
}

func (s *script) add(line string) error {
	if strings.TrimSpace(line) == "" || s.depth == 0 && opening.MatchString(line) {
		if err := s.finish(); err != nil {
			return err
		}
	}
	for _, text := range piece.FindAllString(line, -1) {
		switch text {
		case ";":
			if err := s.finish(); err != nil {
				return err
			}
			continue
		case "(":
			s.depth++
		case ")":
			s.depth--
		}
		if s.pending.Len() == 0 {
			text, s.first = strings.TrimLeft(text, " \t\r\n"), s.line
		}
		s.pending.WriteString(text)
		if s.pending.Len() > longestStatement {
			return s.errorAt(s.first, errLongStatement)
		}
	}
	return nil
}

func (s *script) finish() error {
	statement := strings.TrimSpace(s.pending.String())
	s.pending.Reset()
	s.depth = 0
	if statement == "" {
		return nil
	}
	if err := s.run(statement); err != nil {
		return s.errorAt(s.first, err)
	}
	return nil
}

func (s *script) errorAt(line int, err error) error {
	return fmt.Errorf("%s:%d: %w", s.name, line, err)
}
