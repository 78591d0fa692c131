package entity

import (
	"strings"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"

	"github.com/kindred-db/kindred/internal/base/dberr"
)

// Mask selects properties, and properties of embedded entities. A nil Mask stands for no mask.
type Mask struct {
	// inner holds the selected names. A nil entry selects the whole value.
	inner map[string]*Mask
}

// ParseMask validates a mask. It returns nil for an absent one.
func ParseMask(m *pb.PropertyMask) (*Mask, error) {
	if m == nil {
		return nil, nil
	}
	mask := &Mask{inner: map[string]*Mask{}}
	for _, text := range m.GetPaths() {
		if text == KeyProperty {
			continue
		}
		path, err := parsePath(text)
		if err != nil {
			return nil, err
		}
		mask.add(path)
	}
	return mask, nil
}

func (m *Mask) add(path []string) {
	next, seen := m.inner[path[0]]
	switch {
	case len(path) == 1:
		m.inner[path[0]] = nil
	case !seen:
		next = &Mask{inner: map[string]*Mask{}}
		m.inner[path[0]] = next
		next.add(path[1:])
	case next != nil:
		next.add(path[1:])
	}
}

// parsePath splits a path at the dots that neither backquotes nor a backslash protect.
func parsePath(text string) ([]string, error) {
	var path []string
	var name strings.Builder
	quoted := false
	for i := 0; i <= len(text); i++ {
		switch {
		case i == len(text) && quoted, i == len(text)-1 && text[i] == '\\':
			return nil, dberr.Invalidf("The property path %.200q ends inside a quoted name or an escape.", text)
		case i == len(text), text[i] == '.' && !quoted:
			if err := CheckName("property.name", name.String(), false); err != nil {
				return nil, dberr.Invalidf("Invalid property path %.200q: %v", text, err)
			}
			path = append(path, name.String())
			if len(path) > maxDepth+1 {
				return nil, dberr.Invalidf("The property path %.200q is more than %d entities deep.", text, maxDepth)
			}
			name.Reset()
		case text[i] == '`':
			quoted = !quoted
		case text[i] == '\\':
			i++
			name.WriteByte(text[i])
		default:
			name.WriteByte(text[i])
		}
	}
	return path, nil
}

// copy makes the selected properties of dst the same as those of src, which may be nil.
func (m *Mask) copy(dst, src *pb.Entity) {
	for name, inner := range m.inner {
		from := src.GetProperties()[name]
		switch existing := dst.Properties[name].GetEntityValue(); {
		case inner == nil && from == nil:
			delete(dst.Properties, name)
		case inner == nil:
			setProperty(dst, name, from)
		case existing != nil:
			inner.copy(existing, from.GetEntityValue())
		case from.GetEntityValue() != nil:
			made := new(pb.Entity)
			inner.copy(made, from.GetEntityValue())
			if len(made.Properties) > 0 {
				setProperty(dst, name, &pb.Value{ValueType: &pb.Value_EntityValue{EntityValue: made}, ExcludeFromIndexes: from.ExcludeFromIndexes})
			}
		}
	}
}

// entersArray reports whether a path leads through one of e's arrays.
func (m *Mask) entersArray(e *pb.Entity) bool {
	for name, inner := range m.inner {
		if v := e.GetProperties()[name]; inner != nil && (v.GetArrayValue() != nil || inner.entersArray(v.GetEntityValue())) {
			return true
		}
	}
	return false
}

func setProperty(e *pb.Entity, name string, v *pb.Value) {
	if e.Properties == nil {
		e.Properties = map[string]*pb.Value{}
	}
	e.Properties[name] = v
}
