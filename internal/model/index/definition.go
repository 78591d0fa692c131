// Package index derives index rows from entities, and defines the layout and
// the ordered encoding of values that queries read back.
package index

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/model/entity"
)

const (
	maxProperties = 100
	// MaxDefinitions bounds the number of a cluster's composite indexes.
	MaxDefinitions = 1000
	// MaxDefinitionBytes bounds the sum of their Size.
	MaxDefinitionBytes = 512 << 10
)

// Definition describes a composite index. It applies to every project and database.
type Definition struct {
	// ID names the index's rows. It is below 2^63, and is never given to another index.
	ID         uint64     `json:"ID,omitempty"`
	Kind       string     `json:"Kind"`
	Ancestor   bool       `json:"Ancestor,omitempty"`
	Properties []Property `json:"Properties"`
	// Vector is set in a vector index, which WithVector makes.
	Vector Vector `json:"Vector,omitzero"`
	// Expiry names the property of an expiry index, which only a TTL policy makes.
	Expiry string `json:"Expiry,omitempty"`
}

// Property is one column of an index, or of a query's order.
type Property struct {
	Name       string `json:"Name"`
	Descending bool   `json:"Descending,omitempty"`
}

// IsKey reports whether the column is the entity's key.
func (p Property) IsKey() bool { return p.Name == entity.KeyProperty }

// Flip returns what the column's bytes are XORed with, so that ascending bytes give its order.
func (p Property) Flip() byte {
	if p.Descending {
		return 0xff
	}
	return 0
}

// Validate checks that d is well formed. A property may repeat, to serve several equalities on an array.
func (d Definition) Validate() error {
	if err := entity.CheckName("kind", d.Kind, false); err != nil {
		return err
	}
	if d.IsExpiry() {
		return dberr.Invalidf("An expiry index cannot be declared; set a TTL policy.")
	}
	if len(d.Properties) > maxProperties {
		return dberr.Invalidf("An index may have at most %d properties.", maxProperties)
	}
	if len(d.Properties) == 0 {
		return dberr.Invalidf("An index needs at least one property.")
	}
	keys := 0
	for _, p := range d.Properties {
		if err := entity.CheckName("property name", p.Name, p.IsKey()); err != nil {
			return err
		}
		if p.IsKey() {
			keys++
		}
	}
	if keys > 1 {
		return dberr.Invalidf("An index may name %s only once.", entity.KeyProperty)
	}
	if d.HasVector() {
		return d.validateVector()
	}
	return nil
}

// Size is the length of the names in d.
func (d Definition) Size() int {
	size := len(d.Kind) + len(d.Vector.Name)
	for _, p := range d.Properties {
		size += len(p.Name)
	}
	return size
}

// BuiltIn reports whether the indexes that every kind has already do d's job.
func (d Definition) BuiltIn() bool {
	columns := d.Columns()
	ascendingKey := columns[len(columns)-1] == Property{Name: entity.KeyProperty}
	return !d.HasVector() && ascendingKey && (len(columns) == 1 || len(columns) == 2 && !d.Ancestor)
}

// Columns returns what the rows are sorted by: the properties, then the key unless it is among them.
func (d Definition) Columns() []Property {
	if slices.ContainsFunc(d.Properties, Property.IsKey) {
		return d.Properties
	}
	return append(slices.Clip(d.Properties), Property{Name: entity.KeyProperty})
}

// Equal reports whether d and other are the same index, whatever their IDs.
func (d Definition) Equal(other Definition) bool {
	return d.Kind == other.Kind && d.Ancestor == other.Ancestor && d.Vector == other.Vector && slices.Equal(d.Properties, other.Properties)
}

// Summary describes d on one line: Order(ancestor, customer, placed desc).
func (d Definition) Summary() string {
	var columns []string
	if d.Ancestor {
		columns = append(columns, "ancestor")
	}
	for _, p := range d.Properties {
		column := yamlScalar(p.Name)
		if p.Descending {
			column += " desc"
		}
		columns = append(columns, column)
	}
	if d.HasVector() {
		columns = append(columns, fmt.Sprintf("%s vector[%d]", yamlScalar(d.Vector.Name), d.Vector.Dimension))
	}
	return yamlScalar(d.Kind) + "(" + strings.Join(columns, ", ") + ")"
}

// YAML returns d's entry in index.yaml, ending in a newline.
func (d Definition) YAML() string {
	var b strings.Builder
	b.WriteString("- kind: " + yamlScalar(d.Kind) + "\n")
	if d.Ancestor {
		b.WriteString("  ancestor: yes\n")
	}
	b.WriteString("  properties:\n")
	for _, p := range d.Properties {
		b.WriteString("  - name: " + yamlScalar(p.Name) + "\n")
		if p.Descending {
			b.WriteString("    direction: desc\n")
		}
	}
	if d.HasVector() {
		fmt.Fprintf(&b, "  - name: %s\n    vectorConfig:\n      dimension: %d\n      flat: {}\n", yamlScalar(d.Vector.Name), d.Vector.Dimension)
	}
	return b.String()
}

var (
	plainScalar = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_.-]*$`)
	yamlKeyword = regexp.MustCompile(`^(?i:yes|no|on|off|true|false|null)$`)
)

// yamlScalar quotes a name that YAML would read as something else. Go's escapes are all valid in YAML.
func yamlScalar(name string) string {
	if plainScalar.MatchString(name) && !yamlKeyword.MatchString(name) {
		return name
	}
	return strconv.Quote(name)
}
