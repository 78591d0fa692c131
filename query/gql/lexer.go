package gql

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/kindred-db/kindred/internal/base/dberr"
)

type tokenKind uint8

const (
	tokenEnd tokenKind = iota
	tokenSymbol
	tokenKeyword
	tokenName // Bare or in backquotes.
	tokenString
	tokenInteger
	tokenDouble
	tokenBinding
)

type token struct {
	kind   tokenKind
	offset int
	source string // As written.
	text   string // Without quotes, escapes or a binding's sigil.
	// word is what the grammar matches: a symbol, or a bare ASCII word in upper case.
	word string
}

// isName reports whether t can stand for a name. App Engine puts names in double quotes.
func (t token) isName() bool {
	return t.kind == tokenName || t.kind == tokenString && t.source[0] == '"'
}

// keywords cannot be bare names. They are sorted.
var keywords = strings.Fields(`AGGREGATE ALL ANCESTOR AND ANY AS ASC AVG BETWEEN BINARY BY CHILD CONTAINS
	COUNT COUNT_UP_TO CURSOR DESC DESCENDANT DISTINCT DIV EXISTS FALSE FROM GROUP HAS HAVING IN IS JOIN LIKE
	LIMIT MOD NOT NULL OFFSET ON OR ORDER PARENT REGEXP RLIKE SELECT SUBSET SUM SUPERSET TRUE WHERE XOR`)

// symbols lists each symbol before any that it starts with.
var symbols = strings.Fields("<= >= != < > = ( ) , . * + ;")

// escapes gives the text that each character stands for after a backslash.
var escapes = map[byte]string{
	'\\': `\`, '0': "\x00", 'b': "\b", 'n': "\n", 'r': "\r", 't': "\t", 'Z': "\x1a",
	'\'': "'", '"': `"`, '`': "`", '%': `\%`, '_': `\_`,
}

var number = regexp.MustCompile(`^[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?`)

const byteOrderMark = "\ufeff"

// tokenize splits text into tokens, of which the last is tokenEnd.
func tokenize(text string) ([]token, error) {
	if len(text) > maxTextBytes {
		return nil, dberr.Invalidf("GQL text of %d bytes is longer than the limit of %d", len(text), maxTextBytes)
	}
	if !utf8.ValidString(text) {
		return nil, dberr.Invalidf("GQL text is not valid UTF-8")
	}
	var tokens []token
	rest := text
	for {
		rest = strings.TrimLeft(rest, " \t\r\n\f")
		offset := len(text) - len(rest)
		if rest == "" {
			return append(tokens, token{offset: offset}), nil
		}
		if len(tokens) == maxTokens {
			return nil, dberr.Invalidf("GQL text has more than %d words, values and symbols", maxTokens)
		}
		t, err := scanToken(rest)
		if err != nil {
			return nil, errorAt(text, offset, err.Error())
		}
		t.offset = offset
		tokens = append(tokens, t)
		rest = rest[len(t.source):]
	}
}

func errorAt(text string, offset int, message string) error {
	before := text[:offset]
	line := 1 + strings.Count(before, "\n")
	column := 1 + utf8.RuneCountInString(before[strings.LastIndexByte(before, '\n')+1:])
	return dberr.Invalidf("GQL line %d, column %d: %s", line, column, message)
}

// scanToken returns the token that s starts with.
func scanToken(s string) (token, error) {
	switch s[0] {
	case '\'', '"':
		return scanQuoted(s, tokenString)
	case '`':
		return scanQuoted(s, tokenName)
	case '@', ':':
		name := leadingWord(s[1:])
		if name == "" {
			return token{}, fmt.Errorf("expected a binding's name or number after %c", s[0])
		}
		return token{kind: tokenBinding, source: s[:1+len(name)], text: name}, nil
	}
	if digits := leadingNumber(s); digits != "" {
		if tail := leadingWord(s[len(digits):]); tail != "" {
			return token{}, fmt.Errorf("expected a number, found %.40s; a name that starts with a digit needs backquotes", digits+tail)
		}
		if strings.ContainsAny(digits, ".eE") {
			return token{kind: tokenDouble, source: digits}, nil
		}
		return token{kind: tokenInteger, source: digits}, nil
	}
	if name := leadingWord(s); name != "" {
		return wordToken(name), nil
	}
	for _, symbol := range symbols {
		if strings.HasPrefix(s, symbol) {
			return token{kind: tokenSymbol, source: symbol, word: symbol}, nil
		}
	}
	return token{}, fmt.Errorf("unexpected character %.1q; a name that holds it needs backquotes", s)
}

// leadingNumber returns the number that s starts with, or "".
func leadingNumber(s string) string {
	// A match costs more the longer its input is, so show it only what may be a number.
	const longest = 1100 // Every double can be written out exactly in this many characters.
	s = s[:min(len(s), longest)]
	return number.FindString(s[:len(s)-len(strings.TrimLeft(s, "0123456789+-.eE"))])
}

// leadingWord returns the longest prefix of s that has only a bare name's characters.
func leadingWord(s string) string {
	for i, r := range s {
		inName := 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' ||
			r == '_' || r == '$' || 0x80 <= r && r <= 0xFFFF
		if !inName {
			return s[:i]
		}
	}
	return s
}

func wordToken(name string) token {
	t := token{kind: tokenName, source: name, text: name}
	// Unicode's case rules would make a keyword of "ſelect".
	if utf8.RuneCountInString(name) == len(name) {
		t.word = strings.ToUpper(name)
	}
	if _, reserved := slices.BinarySearch(keywords, t.word); reserved {
		t.kind = tokenKeyword
	}
	return t
}

func scanQuoted(s string, kind tokenKind) (token, error) {
	quote := s[0]
	var text strings.Builder
	for i := 1; i < len(s) && s[i] != '\n'; i++ {
		more := i+1 < len(s)
		switch {
		case s[i] == '\\' && more:
			i++
			meant, ok := escapes[s[i]]
			if !ok {
				return token{}, fmt.Errorf(`unknown escape \%.1s; write \\ for a backslash`, s[i:])
			}
			text.WriteString(meant)
		case s[i] != quote:
			text.WriteByte(s[i])
		case more && s[i+1] == quote:
			i++
			text.WriteByte(quote)
		default:
			return token{kind: kind, source: s[:i+1], text: text.String()}, nil
		}
	}
	return token{}, fmt.Errorf("expected a closing %c before the end of the line", quote)
}
