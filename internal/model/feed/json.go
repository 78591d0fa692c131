package feed

import (
	"errors"
	"fmt"
	"time"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"
	"github.com/tidwall/gjson"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/model/entity"
	"github.com/kindred-db/kindred/internal/model/fastjson"
)

// Encoder writes lines as JSON. The zero value is ready for use.
type Encoder struct{ wire, key []byte }

// versionNames are the names in JSON of a version, and of its times. Those are left out if they are the line's.
type versionNames struct{ entity, created, updated string }

var (
	oldNames = versionNames{"old", "oldCreateTime", "oldUpdateTime"}
	newNames = versionNames{"new", "createTime", "updateTime"}

	keyJSON    = fastjson.For(new(pb.Key))
	entityJSON = fastjson.For(new(pb.Entity))
)

// Append appends a line, with its newline.
func (e *Encoder) Append(b []byte, l Line) (_ []byte, err error) {
	b = appendTime(append(b, `{"time":`...), l.At)
	b = append(l.appendText(append(b, `,"position":"`...)), '"')
	if l.Initial {
		b = append(b, `,"initial":true`...)
	}
	if l.More() {
		b = append(b, `,"more":true`...)
	}
	b = append(b, `,"changes":[`...)
	for i, c := range l.Changes {
		if i > 0 {
			b = append(b, ',')
		}
		if b, err = e.appendChange(b, c); err != nil {
			return nil, fmt.Errorf("entity %s: %w", c.Key, err)
		}
	}
	return append(b, "]}\n"...), nil
}

func (e *Encoder) appendChange(b []byte, c Change) (_ []byte, err error) {
	if e.wire, err = (proto.MarshalOptions{}).MarshalAppend(e.wire[:0], c.Key.Proto()); err != nil {
		return nil, err
	}
	if e.key, err = keyJSON.Append(append(e.key[:0], `{"key":`...), e.wire); err != nil {
		return nil, err
	}
	b = append(b, e.key...)
	if b, err = e.appendVersion(b, oldNames, c.Old, c.At); err != nil {
		return nil, err
	}
	b, err = e.appendVersion(b, newNames, c.New, c.At)
	return append(b, '}'), err
}

func (e *Encoder) appendVersion(b []byte, names versionNames, version *entity.Stored, at hlc.Timestamp) (_ []byte, err error) {
	if version == nil {
		return b, nil
	}
	if created := hlc.Timestamp(version.Created); created != at {
		b = appendTime(appendName(b, names.created), created)
	}
	if updated := hlc.Timestamp(version.Version); updated != at {
		b = appendTime(appendName(b, names.updated), updated)
	}
	b = append(appendName(b, names.entity), e.key...)
	if len(version.Properties) == 0 {
		return append(b, '}'), nil
	}
	// What is stored is an entity with no key. Its opening brace becomes the comma after the key.
	brace := len(b)
	if b, err = entityJSON.Append(b, version.Properties); err == nil {
		b[brace] = ','
	}
	return b, err
}

func appendName(b []byte, name string) []byte {
	return append(append(append(b, `,"`...), name...), `":`...)
}

// appendTime always gives six digits of fraction, so that times sort as text.
func appendTime(b []byte, at hlc.Timestamp) []byte {
	// This layout has a fast path in package time. Its Z makes way for the fraction.
	b = at.Time().UTC().AppendFormat(append(b, '"'), time.RFC3339)
	b[len(b)-1] = '.'
	for unit := hlc.Timestamp(1e5); unit > 0; unit /= 10 {
		b = append(b, byte('0'+at/unit%10))
	}
	return append(b, 'Z', '"')
}

// PositionOf returns the position of a line in JSON, or "" if it has none. It reads no further than it must.
func PositionOf(line []byte) string { return gjson.GetBytes(line, "position").Str }

// DecodeLine reads what an Encoder wrote.
func DecodeLine(text []byte) (l Line, err error) {
	if l.Position, err = ParsePosition(PositionOf(text)); err != nil {
		return l, err
	}
	for _, change := range gjson.GetBytes(text, "changes").Array() {
		var key pb.Key
		keyErr := protojson.Unmarshal([]byte(change.Get("key").Raw), &key)
		old, oldErr := decodeVersion(change, oldNames, l.At)
		current, newErr := decodeVersion(change, newNames, l.At)
		if err := errors.Join(keyErr, oldErr, newErr); err != nil {
			return l, fmt.Errorf("read a line of the change feed: %w", err)
		}
		l.Changes = append(l.Changes, Change{Point{l.At, entity.EncodeKey(&key)}, old, current})
	}
	return l, nil
}

func decodeVersion(change gjson.Result, names versionNames, at hlc.Timestamp) (*entity.Stored, error) {
	text := change.Get(names.entity)
	if !text.Exists() {
		return nil, nil
	}
	var e pb.Entity
	if err := protojson.Unmarshal([]byte(text.Raw), &e); err != nil {
		return nil, err
	}
	micros := func(name string) int64 {
		if given := change.Get(name); given.Exists() {
			return given.Time().UnixMicro()
		}
		return int64(at)
	}
	properties, err := entity.EncodeProperties(e.GetProperties())
	return &entity.Stored{Version: micros(names.updated), Created: micros(names.created), Properties: properties}, err
}
