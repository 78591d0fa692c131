package exportfile

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"time"

	pf "github.com/kindred-db/kindred/internal/base/protofield"
)

const (
	overallSuffix = ".overall_export_metadata"
	setSuffix     = ".export_metadata"
	// unfinishedName marks an export that is being written. An export may lack its
	// overall metadata, so that file's absence alone would warn no reader.
	unfinishedName = "UNFINISHED_EXPORT"

	// formatVersion is the first record of the overall metadata.
	formatVersion = "3"
)

// Fields of the overall metadata's second record.
const (
	overallSet = 1<<3 | pf.Bytes

	setScope    = 1<<3 | pf.Bytes
	setPath     = 2<<3 | pf.Bytes
	setEntities = 3<<3 | pf.Varint
	setBytes    = 4<<3 | pf.Varint

	scopeKindType      = 1<<3 | pf.Varint
	scopeKind          = 2<<3 | pf.Bytes
	scopeNamespaceType = 3<<3 | pf.Varint
	scopeNamespace     = 4<<3 | pf.Bytes
)

// Values of scopeKindType and scopeNamespaceType.
const (
	oneKind  = 1
	allKinds = 2

	defaultNamespace = 1
	oneNamespace     = 2
	allNamespaces    = 3
)

// Fields of a set's metadata.
const (
	backupInfo  = 1<<3 | pf.Bytes
	backupName  = 1<<3 | pf.Bytes
	backupStart = 2<<3 | pf.Varint
	backupEnd   = 3<<3 | pf.Varint

	kindInfo = 2<<3 | pf.Bytes
	kindName = 1<<3 | pf.Bytes
	kindFile = 2<<3 | pf.Bytes
)

// scope says which entities a set may hold. Its zero value allows all.
type scope struct {
	kind, namespace     string
	byKind, byNamespace bool
}

func (s scope) overlaps(f Filter) bool {
	return (!s.byKind || selects(f.Kinds, s.kind)) && (!s.byNamespace || selects(f.Namespaces, s.namespace))
}

// summary is a set's entry in the overall metadata.
type summary struct {
	scope
	path     string
	entities int64
	// bytes is the size of the set's files when an emulator wrote it, and of its
	// records alone when Google's service did.
	bytes int64
}

func encodeOverall(sets []summary) []byte {
	var b []byte
	for _, s := range sets {
		var set pf.Nested
		b, set = pf.Begin(b, overallSet)
		b = appendScope(b, s.scope)
		b = pf.AppendBytes(b, setPath, s.path)
		b = pf.AppendVarint(b, setEntities, uint64(s.entities))
		b = set.End(pf.AppendVarint(b, setBytes, uint64(s.bytes)))
	}
	log := appendRecord(nil, 0, []byte(formatVersion))
	return appendRecord(log, int64(len(log)), b)
}

func appendScope(b []byte, s scope) []byte {
	var kindType, namespaceType uint64 = allKinds, allNamespaces
	if s.byKind {
		kindType = oneKind
	}
	if s.namespace != "" {
		namespaceType = oneNamespace
	} else if s.byNamespace {
		namespaceType = defaultNamespace
	}
	b, field := pf.Begin(b, setScope)
	b = pf.AppendOptional(pf.AppendVarint(b, scopeKindType, kindType), scopeKind, s.kind)
	b = pf.AppendOptional(pf.AppendVarint(b, scopeNamespaceType, namespaceType), scopeNamespace, s.namespace)
	return field.End(b)
}

func decodeOverall(name string, data []byte) ([]summary, error) {
	log := newLogReader(name, bytes.NewReader(data))
	next := func() ([]byte, error) {
		record, err := log.next()
		if errors.Is(err, io.EOF) {
			return nil, damaged(name, log.offset(), "the file ends before its list of sets; it is truncated")
		}
		return record, err
	}
	if version, err := next(); err != nil {
		return nil, err
	} else if string(version) != formatVersion {
		return nil, damaged(name, 0, "the format's version is %.10q, and only %q is known", version, formatVersion)
	}
	record, err := next()
	if err != nil {
		return nil, err
	}
	var sets []summary
	s := pf.Scan(record)
	for s.Next() {
		if s.Tag == overallSet {
			set, err := decodeSummary(s.Data)
			s.Fail(err)
			sets = append(sets, set)
		}
	}
	if err := s.Err(); err != nil {
		return nil, damaged(name, log.start, "the list of sets is damaged: %v", err)
	}
	if _, err := log.next(); !errors.Is(err, io.EOF) {
		return nil, cmp.Or(err, damaged(name, log.start, "a record follows the list of sets"))
	}
	return sets, nil
}

func decodeSummary(data []byte) (set summary, err error) {
	s := pf.Scan(data)
	for s.Next() {
		switch s.Tag {
		case setScope:
			set.scope, err = decodeScope(s.Data)
			s.Fail(err)
		case setPath:
			set.path = string(s.Data)
		case setEntities:
			set.entities = int64(s.Uint)
		case setBytes:
			set.bytes = int64(s.Uint)
		}
	}
	return set, s.Err()
}

func decodeScope(data []byte) (scope, error) {
	var decoded scope
	s := pf.Scan(data)
	for s.Next() {
		switch s.Tag {
		case scopeKindType:
			decoded.byKind = s.Uint == oneKind
		case scopeKind:
			decoded.kind = string(s.Data)
		case scopeNamespaceType:
			decoded.byNamespace = s.Uint == defaultNamespace || s.Uint == oneNamespace
		case scopeNamespace:
			decoded.namespace = string(s.Data)
		}
	}
	return decoded, s.Err()
}

func encodeSetMetadata(exportName string, start, end time.Time, kind, file string) []byte {
	b, info := pf.Begin(nil, backupInfo)
	b = pf.AppendBytes(b, backupName, exportName)
	b = pf.AppendVarint(b, backupStart, uint64(start.UnixMicro()))
	b = info.End(pf.AppendVarint(b, backupEnd, uint64(end.UnixMicro())))
	b, info = pf.Begin(b, kindInfo)
	b = pf.AppendBytes(b, kindName, kind)
	return info.End(pf.AppendBytes(b, kindFile, file))
}

// decodeSetMetadata returns the paths of a set's data files.
func decodeSetMetadata(name string, data []byte) ([]string, error) {
	var files []string
	s := pf.Scan(data)
	offset := 0
	for ; s.Next(); offset = len(data) - s.Remaining() {
		if s.Tag != kindInfo {
			continue
		}
		kind := pf.Scan(s.Data)
		for kind.Next() {
			if kind.Tag == kindFile {
				files = append(files, string(kind.Data))
			}
		}
		s.Fail(kind.Err())
		if s.Err() != nil {
			break
		}
	}
	if err := s.Err(); err != nil {
		return nil, damaged(name, int64(offset), "the file is truncated or damaged: %v", err)
	}
	if len(files) == 0 {
		return nil, damaged(name, int64(offset), "the file ends without naming a data file; it is truncated")
	}
	return files, nil
}
