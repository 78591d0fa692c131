package indexconfig

import (
	"bytes"
	"encoding/xml"
	"errors"
	"io"
	"slices"
	"strings"

	"github.com/kindred-db/kindred/internal/model/index"
)

// xmlReader walks a datastore-indexes.xml. It takes tokens one at a time
// because xml.Unmarshal would skip what it does not know, and keeps no lines.
type xmlReader struct {
	*reader
	decoder *xml.Decoder
	broken  bool
}

// element is a start tag.
type element struct {
	line       int
	attributes map[string]string
}

func (r *reader) readXML(text []byte) {
	x := xmlReader{reader: r, decoder: xml.NewDecoder(bytes.NewReader(text))}
	// The text is UTF-8 by now, whatever it declares, or the decoder says where it is not.
	x.decoder.CharsetReader = func(_ string, input io.Reader) (io.Reader, error) { return input, nil }
	x.children("datastore-indexes", []string{"autoGenerate"}, func(element) {
		x.children("datastore-index", []string{"kind", "ancestor", "source"}, func(e element) {
			x.entry(e.line, func() index.Definition { return x.index(e) })
		})
	})
}

func (x *xmlReader) index(e element) index.Definition {
	d := index.Definition{Kind: e.attributes["kind"]}
	if text, ok := e.attributes["ancestor"]; ok {
		d.Ancestor = x.ancestor(e.line, text)
	}
	x.children("property", []string{"name", "direction"}, func(e element) {
		p := index.Property{Name: e.attributes["name"]}
		if p.Name == "" {
			x.mistake(e.line, "a property needs a name")
		}
		if text, ok := e.attributes["direction"]; ok {
			p.Descending = x.descending(e.line, text)
		}
		d.Properties = append(d.Properties, p)
		x.children("", nil, nil)
	})
	return d
}

// children reads up to the end of the open element, which may hold only
// elements with the given name and attributes. visit must read each to its end.
func (x *xmlReader) children(name string, attributes []string, visit func(element)) {
	for !x.broken {
		line, _ := x.decoder.InputPos()
		token, err := x.decoder.Token()
		x.check(err)
		switch t := token.(type) {
		case xml.EndElement:
			return
		case xml.CharData:
			if text := bytes.TrimSpace(t); len(text) > 0 {
				space, _, _ := bytes.Cut(t, text)
				x.mistake(line+bytes.Count(space, []byte("\n")), "unexpected text %.40q", text)
			}
		case xml.StartElement:
			if t.Name.Local == name {
				visit(x.element(line, t, attributes))
				continue
			}
			expected := "<" + name + ">"
			if name == "" {
				expected = "the end of the property"
			}
			x.mistake(line, "unknown element <%.40s>; expected %s", t.Name.Local, expected)
			x.check(x.decoder.Skip())
		}
	}
}

func (x *xmlReader) element(line int, start xml.StartElement, known []string) element {
	e := element{line: line, attributes: map[string]string{}}
	for _, a := range start.Attr {
		name := a.Name.Local
		switch _, repeated := e.attributes[name]; {
		case name == "xmlns" || a.Name.Space != "": // Namespaces and schema locations.
		case !slices.Contains(known, name):
			x.mistake(line, "unknown attribute %.40q in <%s>; its attributes are %s", name, start.Name.Local, strings.Join(known, ", "))
		case repeated:
			x.mistake(line, "%s is given twice in <%s>", name, start.Name.Local)
		default:
			e.attributes[name] = a.Value
		}
	}
	return e
}

// check stops the walk at the end of the text, or at an error from the decoder.
func (x *xmlReader) check(err error) {
	x.broken = err != nil
	if err == nil || errors.Is(err, io.EOF) {
		return
	}
	line, _ := x.decoder.InputPos()
	if syntax, ok := errors.AsType[*xml.SyntaxError](err); ok {
		x.mistake(line, "invalid XML: %s", syntax.Msg)
	} else {
		x.mistake(line, "%v", err)
	}
}
