package gql

import (
	"fmt"
	"strings"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"
)

// parser is a recursive descent parser. Its first error sticks and leaves it at
// the end of the text, so rules need not check for errors: every loop ends.
type parser struct {
	text   string
	tokens []token  // Those not yet taken. Never empty: tokenEnd stays.
	tried  []string // What would have been accepted in place of the next token.
	depth  int
	err    error

	request      *pb.GqlQuery
	partition    *pb.PartitionId
	positionUsed []bool
	boundBytes   int
	negativeIDs  bool // Whether key literals may have them.
	dotted       []dottedProperty
}

func newParser(q *pb.GqlQuery, partition *pb.PartitionId) *parser {
	p := &parser{
		text:         strings.TrimPrefix(q.GetQueryString(), byteOrderMark),
		request:      q,
		partition:    partition,
		positionUsed: make([]bool, len(q.GetPositionalBindings())),
	}
	if p.tokens, p.err = tokenize(p.text); p.err != nil {
		p.tokens = []token{{}}
	}
	return p
}

func (p *parser) peek(ahead int) token { return p.tokens[min(ahead, len(p.tokens)-1)] }

func (p *parser) take() token {
	t := p.tokens[0]
	if t.kind != tokenEnd {
		p.tokens, p.tried = p.tokens[1:], p.tried[:0]
	}
	return t
}

// skip takes the next token if it is word. Unlike accept it is never suggested
// in an error, which suits App Engine's spellings.
func (p *parser) skip(word string) bool {
	if p.peek(0).word != word {
		return false
	}
	p.take()
	return true
}

// accept takes a phrase such as "ORDER BY" if its first word comes next.
func (p *parser) accept(phrase string) bool {
	first, rest, _ := strings.Cut(phrase, " ")
	if !p.skip(first) {
		p.tried = append(p.tried, phrase)
		return false
	}
	if rest != "" {
		p.expect(rest)
	}
	return true
}

func (p *parser) expect(phrase string) {
	if !p.accept(phrase) {
		p.unexpected()
	}
}

func (p *parser) expectEnd() {
	if p.peek(0).kind != tokenEnd {
		p.unexpected("the end")
	}
}

// atCall reports whether function and an opening parenthesis come next.
func (p *parser) atCall(function string) bool {
	return p.peek(0).word == function && p.peek(1).word == "("
}

// list applies item to each of one or more items that commas separate.
func (p *parser) list(item func()) {
	item()
	for p.accept(",") {
		item()
	}
}

// parenthesized applies inner between parentheses. All recursion passes through here.
func (p *parser) parenthesized(inner func()) {
	if p.depth == maxNesting {
		p.fail(p.peek(0), "parentheses are nested more than %d deep", maxNesting)
		return
	}
	p.depth++
	p.expect("(")
	inner()
	p.expect(")")
	p.depth--
}

func (p *parser) fail(at token, format string, args ...any) {
	if p.err == nil {
		p.err = errorAt(p.text, at.offset, fmt.Sprintf(format, args...))
		p.tokens = p.tokens[len(p.tokens)-1:]
	}
}

// unexpected fails at the next token, listing all that was tried there and also.
func (p *parser) unexpected(also ...string) {
	var wanted []string
	for _, phrase := range p.tried {
		if leadingWord(phrase) == "" {
			phrase = `"` + phrase + `"`
		}
		wanted = append(wanted, phrase)
	}
	wanted = append(wanted, also...)
	last := len(wanted) - 1
	if last > 0 {
		wanted = []string{strings.Join(wanted[:last], ", "), wanted[last]}
	}
	p.wrong(p.peek(0), strings.Join(wanted, " or "))
}

// wrong fails at a token that is not what was wanted.
func (p *parser) wrong(at token, wanted string) {
	switch at.kind {
	case tokenEnd:
		p.fail(at, "expected %s, found the end", wanted)
	case tokenSymbol:
		p.fail(at, "expected %s, found %q", wanted, at.source)
	case tokenKeyword:
		p.fail(at, "expected %s, found the keyword %s", wanted, at.source)
	default:
		p.fail(at, "expected %s, found %.40s", wanted, at.source)
	}
}

// name takes a name, which an error calls what.
func (p *parser) name(what string) string {
	if t := p.peek(0); t.kind == tokenKeyword {
		p.fail(t, "expected %s, found the keyword %s; as a name it needs backquotes", what, t.source)
	} else if !t.isName() || t.text == "" {
		p.unexpected(what)
	}
	return p.take().text
}

// dottedProperty is a property whose first segment may turn out to be the query's kind.
type dottedProperty struct {
	reference *pb.PropertyReference
	first     string
}

func (p *parser) property() *pb.PropertyReference {
	segments := []string{p.name("a property")}
	for p.skip(".") {
		if p.peek(0).kind == tokenKeyword {
			segments = append(segments, p.take().text)
		} else {
			segments = append(segments, p.name("a property"))
		}
	}
	reference := &pb.PropertyReference{Name: strings.Join(segments, ".")}
	if len(segments) > 1 {
		p.dotted = append(p.dotted, dottedProperty{reference, segments[0]})
	}
	return reference
}

// stripKind turns Task.done into done in a query on Task.
func (p *parser) stripKind(kind string) {
	for _, d := range p.dotted {
		if d.first == kind {
			d.reference.Name = d.reference.Name[len(kind)+1:]
		}
	}
}
