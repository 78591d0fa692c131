package indexconfig

import (
	"bytes"
	"errors"
	"io"
	"maps"
	"regexp"
	"slices"
	"sort"
	"strconv"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"

	"github.com/kindred-db/kindred/internal/model/entity"
	"github.com/kindred-db/kindred/internal/model/index"
)

// yamlErrorPrefix matches what precedes the cause in the library's messages.
var yamlErrorPrefix = regexp.MustCompile(`^yaml: (?:line \d+: )?`)

func (r *reader) readYAML(text []byte) {
	lines := bytes.SplitAfter(text, []byte("\n"))
	if i := slices.IndexFunc(lines, func(line []byte) bool { return !utf8.Valid(line) }); i >= 0 {
		r.mistake(i+1, "the text is not UTF-8; save the file as UTF-8")
		return
	}
	documents, err := decodeYAML(text)
	if err != nil {
		// The library names the line where the enclosing list or mapping starts,
		// which may be far away. The mistake is on the line that brings the error.
		line := sort.Search(len(lines), func(n int) bool {
			_, prefixErr := decodeYAML(bytes.Join(lines[:n], nil))
			return prefixErr != nil && prefixErr.Error() == err.Error()
		})
		r.mistake(line, "invalid YAML: %s", yamlErrorPrefix.ReplaceAllString(err.Error(), ""))
		return
	}
	for _, document := range documents {
		r.mapping(document, "the file", fields{
			"application": func(*yaml.Node) {}, // Old App Engine files name theirs.
			"indexes": func(list *yaml.Node) {
				for _, item := range r.sequence(list, "indexes") {
					r.entry(item.Line, func() index.Definition { return r.yamlIndex(item) })
				}
			},
		})
	}
}

// decodeYAML returns every document, so that none after the first is silently dropped.
func decodeYAML(text []byte) ([]*yaml.Node, error) {
	var documents []*yaml.Node
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	for {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return documents, nil
		} else if err != nil {
			return nil, err
		}
		documents = append(documents, document.Content...)
	}
}

func (r *reader) yamlIndex(node *yaml.Node) (d index.Definition) {
	r.mapping(node, "an index", fields{
		"kind":     func(n *yaml.Node) { d.Kind = r.scalar(n, "kind") },
		"ancestor": func(n *yaml.Node) { d.Ancestor = r.ancestor(n.Line, n.Value) },
		"properties": func(list *yaml.Node) {
			for _, item := range r.sequence(list, "properties") {
				if d.HasVector() {
					r.mistake(item.Line, "the property with a vectorConfig must be the last of its index")
				}
				if p, dimension := r.yamlProperty(item); dimension == 0 {
					d.Properties = append(d.Properties, p)
				} else {
					d = d.WithVector(index.Vector{Name: p.Name, Dimension: dimension})
				}
			}
		},
	})
	return d
}

// yamlProperty returns a column, or a vector's name and its dimension.
func (r *reader) yamlProperty(node *yaml.Node) (p index.Property, dimension int) {
	before := len(r.mistakes)
	r.mapping(node, "a property", fields{
		"name":         func(n *yaml.Node) { p.Name = r.scalar(n, "name") },
		"direction":    func(n *yaml.Node) { p.Descending = r.descending(n.Line, n.Value) },
		"vectorConfig": func(n *yaml.Node) { dimension = r.yamlVectorConfig(n) },
	})
	if p.Descending && dimension != 0 {
		r.mistake(node.Line, "a property with a vectorConfig has no direction")
	}
	if p.Name == "" && len(r.mistakes) == before {
		r.mistake(node.Line, "a property needs a name")
	}
	return p, dimension
}

func (r *reader) yamlVectorConfig(node *yaml.Node) (dimension int) {
	before := len(r.mistakes)
	r.mapping(node, "vectorConfig", fields{
		"dimension": func(n *yaml.Node) { dimension, _ = strconv.Atoi(n.Value) }, // What is no number is refused below.
		"flat": func(n *yaml.Node) {
			if !isNull(n) && (n.Kind != yaml.MappingNode || len(n.Content) > 0) {
				r.mistake(n.Line, "flat has no settings; write flat: {}")
			}
		},
	})
	if (dimension < 1 || dimension > entity.MaxVectorDimension) && len(r.mistakes) == before {
		r.mistake(node.Line, "vectorConfig needs a dimension from 1 to %d", entity.MaxVectorDimension)
	}
	return dimension
}

// fields says what to do with the value of each field that a mapping may have.
type fields map[string]func(*yaml.Node)

// mapping applies known to node's fields.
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
		default:
			read(value)
		}
		seen[key.Value] = true
	}
}

func (r *reader) sequence(node *yaml.Node, what string) []*yaml.Node {
	if node.Kind != yaml.SequenceNode && !isNull(node) {
		r.mistake(node.Line, `%s must be a list, with "- " before each entry`, what)
		return nil
	}
	return node.Content
}

func (r *reader) scalar(node *yaml.Node, what string) string {
	if node.Kind != yaml.ScalarNode {
		r.mistake(node.Line, "%s must be a single name", what)
	}
	if isNull(node) {
		return ""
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
