package indexfile

import (
	"bytes"
	"errors"
	"io"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"

	"github.com/kindred-db/kindred/internal/index"
)

// yamlError splits the library's message, which leaves out the line when it is the first.
var yamlError = regexp.MustCompile(`(?s)^(?:yaml: )?(?:line (\d+): )?(.*)`)

func (r *reader) readYAML(text []byte) {
	for i, line := range bytes.Split(text, []byte("\n")) {
		if !utf8.Valid(line) {
			r.mistake(i+1, "the text is not UTF-8; save the file as UTF-8")
			return
		}
	}
	// Documents after the first are read too, so that none is silently dropped.
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return
		} else if err != nil {
			parts := yamlError.FindStringSubmatch(err.Error())
			line, _ := strconv.Atoi(parts[1])
			r.mistake(max(line, 1), "invalid YAML: %s", parts[2])
			return
		}
		r.mapping(document.Content[0], "the file", fields{
			"application": func(*yaml.Node) {}, // Old App Engine files name theirs.
			"indexes": func(list *yaml.Node) {
				for _, item := range r.sequence(list, "indexes") {
					r.entry(item.Line, func() index.Definition { return r.yamlIndex(item) })
				}
			},
		})
	}
}

func (r *reader) yamlIndex(node *yaml.Node) (d index.Definition) {
	r.mapping(node, "an index", fields{
		"kind":     func(n *yaml.Node) { d.Kind = r.scalar(n, "kind") },
		"ancestor": func(n *yaml.Node) { d.Ancestor = r.ancestor(n.Line, n.Value) },
		"properties": func(list *yaml.Node) {
			for _, item := range r.sequence(list, "properties") {
				d.Properties = append(d.Properties, r.yamlProperty(item))
			}
		},
	})
	return d
}

func (r *reader) yamlProperty(node *yaml.Node) (p index.Property) {
	before := len(r.mistakes)
	r.mapping(node, "a property", fields{
		"name":      func(n *yaml.Node) { p.Name = r.scalar(n, "name") },
		"direction": func(n *yaml.Node) { p.Descending = r.descending(n.Line, n.Value) },
	})
	if p.Name == "" && len(r.mistakes) == before {
		r.mistake(node.Line, "a property needs a name")
	}
	return p
}

// fields says what to do with the value of each field that a mapping may have.
type fields map[string]func(*yaml.Node)

// mapping applies known to node's fields. A field with no value counts as absent.
func (r *reader) mapping(node *yaml.Node, what string, known fields) {
	node = resolve(node)
	if isNull(node) || r.gaveUp() {
		return
	}
	names := func() string { return strings.Join(slices.Sorted(maps.Keys(known)), ", ") }
	if node.Kind != yaml.MappingNode {
		r.mistake(node.Line, "%s must be a mapping; its fields are %s", what, names())
		return
	}
	seen := map[string]bool{}
	for pair := range slices.Chunk(node.Content, 2) {
		key, value := pair[0], resolve(pair[1])
		switch read := known[key.Value]; {
		case read == nil:
			r.mistake(key.Line, "unknown field %.40q in %s; its fields are %s", key.Value, what, names())
		case seen[key.Value]:
			r.mistake(key.Line, "%s is given twice in %s", key.Value, what)
		case !isNull(value):
			read(value)
		}
		seen[key.Value] = true
	}
}

func (r *reader) sequence(node *yaml.Node, what string) []*yaml.Node {
	if node.Kind != yaml.SequenceNode {
		r.mistake(node.Line, `%s must be a list, with "- " before each entry`, what)
		return nil
	}
	return node.Content
}

func (r *reader) scalar(node *yaml.Node, what string) string {
	if node.Kind != yaml.ScalarNode {
		r.mistake(node.Line, "%s must be a single name", what)
	}
	return node.Value
}

func resolve(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

func isNull(node *yaml.Node) bool { return node.Kind == yaml.ScalarNode && node.ShortTag() == "!!null" }
