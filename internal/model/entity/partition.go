package entity

import (
	"cmp"
	"strings"
	"unicode/utf8"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"

	"github.com/kindred-db/kindred/internal/base/dberr"
)

const (
	maxPartitionName = 100
	maxPathElements  = 100
	maxKeyBytes      = 6 << 10
	maxNameBytes     = 1500
)

// Partition is one namespace of one database.
type Partition struct{ Project, Database, Namespace string }

// NewPartition validates a request's project and database, and the partition that it names, which may be nil.
func NewPartition(project, database string, id *pb.PartitionId) (Partition, error) {
	switch {
	case project == "":
		return Partition{}, dberr.Invalidf("The project id is required.")
	case !isPartitionName(project, "._-:~"):
		return Partition{}, dberr.Invalidf("The project id %.100q is not valid.", project)
	case database == "(default)":
		return Partition{}, dberr.Invalidf(`The database id "(default)" is not allowed; the default database is the empty string.`)
	case !isPartitionName(database, "._-"):
		return Partition{}, dberr.Invalidf("The database id %.100q is not valid.", database)
	}
	return Partition{Project: project, Database: database}.within(id)
}

// within returns the partition that id names in p's database.
func (p Partition) within(id *pb.PartitionId) (Partition, error) {
	if cmp.Or(id.GetProjectId(), p.Project) != p.Project || cmp.Or(id.GetDatabaseId(), p.Database) != p.Database {
		return Partition{}, dberr.Invalidf("mismatched databases within request: project %q, database %q and project %.100q, database %.100q",
			p.Project, p.Database, id.GetProjectId(), id.GetDatabaseId())
	}
	p.Namespace = id.GetNamespaceId()
	return p, checkNamespace(p.Namespace)
}

func checkNamespace(namespace string) error {
	if !isPartitionName(namespace, "._-") {
		return dberr.Invalidf("The namespace id %.100q is not valid: it may hold up to %d letters, digits, dots, hyphens and underscores.",
			namespace, maxPartitionName)
	}
	return nil
}

func isPartitionName(s, punctuation string) bool {
	// A project's name may follow a domain and a colon.
	if domain, name, ok := strings.Cut(s, ":"); ok && strings.Contains(punctuation, ":") {
		return name != "" && isPartitionName(domain, "._-~") && isPartitionName(name, "._-")
	}
	return len(s) <= maxPartitionName && !strings.ContainsFunc(s, func(c rune) bool {
		return (c < 'a' || c > 'z') && (c < 'A' || c > 'Z') && (c < '0' || c > '9') && !strings.ContainsRune(punctuation, c)
	})
}

// ProjectPrefix returns the start of every key in a project.
func ProjectPrefix(project string) string { return string(AppendText(nil, project)) }

// DatabasePrefix returns the start of every key in a database.
func DatabasePrefix(project, database string) string {
	return string(AppendText(AppendText(nil, project), database))
}

// Prefix returns the start of every key in p.
func (p Partition) Prefix() string { return string(p.appendPrefix(make([]byte, 0, 64))) }

func (p Partition) appendPrefix(b []byte) []byte {
	return AppendText(AppendText(AppendText(b, p.Project), p.Database), p.Namespace)
}

// Reserved reports whether a name has the form __name__, which only the database may write.
func Reserved(name string) bool {
	return len(name) >= 4 && strings.HasPrefix(name, "__") && strings.HasSuffix(name, "__")
}

// The API shows an old kind or key name that is not UTF-8 as base64 between these.
const (
	BytesPrefix = "__bytes"
	BytesSuffix = "__"
)

// ReservedInKey is Reserved for a kind or a key's name. An old one that only looks reserved is the application's.
func ReservedInKey(name string) bool { return Reserved(name) && !standsForBytes(name) }

func standsForBytes(name string) bool {
	return len(name) > len(BytesPrefix)+len(BytesSuffix) && strings.HasPrefix(name, BytesPrefix) && strings.HasSuffix(name, BytesSuffix)
}

// keyRules says what a key may be in one place.
type keyRules uint8

const (
	mayBeComplete keyRules = 1 << iota
	mayBeIncomplete
	mayBeReserved
)

// ReadKey validates a key to look up. The key names its own namespace, in p's database.
func (p Partition) ReadKey(k *pb.Key) (Key, error) {
	return p.checkedKey(k, mayBeComplete|mayBeReserved)
}

// AllocateKey validates a key given to AllocateIds. Key.WithID completes the result.
func (p Partition) AllocateKey(k *pb.Key) (Key, error) { return p.checkedKey(k, mayBeIncomplete) }

// ReserveKey validates a key given to ReserveIds.
func (p Partition) ReserveKey(k *pb.Key) (Key, error) { return p.checkedKey(k, mayBeComplete) }

func (p Partition) checkedKey(k *pb.Key, rules keyRules) (Key, error) {
	p, err := p.within(k.GetPartitionId())
	if err != nil {
		return "", err
	}
	if rules&mayBeReserved == 0 && Reserved(p.Namespace) {
		return "", dberr.Invalidf("The namespace id %q is reserved.", p.Namespace)
	}
	if err := checkPath(k, rules); err != nil {
		return "", err
	}
	return p.Key(k.GetPath()...), nil
}

func checkPath(k *pb.Key, rules keyRules) error {
	path := k.GetPath()
	switch {
	case len(path) == 0:
		return dberr.Invalidf("Key path is empty.")
	case len(path) > maxPathElements:
		return dberr.Invalidf("Key path is too long. Cannot exceed %d elements.", maxPathElements)
	}
	for i, e := range path {
		if err := checkElement(e, rules); err != nil {
			return err
		}
		last, complete := i == len(path)-1, e.GetIdType() != nil
		if !complete && (!last || rules&mayBeIncomplete == 0) {
			return dberr.Invalidf("Key path element must not be incomplete: %s", describePath(path[:i+1]))
		}
		if complete && last && rules&mayBeComplete == 0 {
			return dberr.Invalidf("Key path element must not be complete: %s", describePath(path))
		}
	}
	if keySize(k) > maxKeyBytes {
		return dberr.Invalidf("The key is longer than %d bytes.", maxKeyBytes)
	}
	return nil
}

func checkElement(e *pb.Key_PathElement, rules keyRules) error {
	if err := CheckName("kind", e.GetKind(), rules&mayBeReserved != 0 || standsForBytes(e.GetKind())); err != nil {
		return err
	}
	switch id := e.GetIdType().(type) {
	case *pb.Key_PathElement_Id:
		if id.Id == 0 {
			return dberr.Invalidf("Key path id is invalid. Must not be zero.")
		}
	case *pb.Key_PathElement_Name:
		return CheckName("key path element name", id.Name, rules&mayBeReserved != 0 || standsForBytes(id.Name))
	}
	return nil
}

// CheckName validates a kind, a key's name or a property's name; what says which.
func CheckName(what, name string, allowReserved bool) error {
	switch {
	case name == "":
		return dberr.Invalidf("The %s is the empty string.", what)
	case len(name) > maxNameBytes:
		return dberr.Invalidf("The %s is longer than %d bytes.", what, maxNameBytes)
	case !utf8.ValidString(name):
		return dberr.Invalidf("The %s %q is not valid UTF-8.", what, name)
	case !allowReserved && Reserved(name):
		return dberr.Invalidf("The %s %q is reserved.", what, name)
	}
	return nil
}

// keySize is a key's size as Google counts it against limits.
func keySize(k *pb.Key) int {
	size := 16
	if namespace := k.GetPartitionId().GetNamespaceId(); namespace != "" {
		size += len(namespace) + 1
	}
	for _, e := range k.GetPath() {
		size += len(e.GetKind()) + 1
		if name := e.GetName(); name != "" {
			size += len(name) + 1
		} else {
			size += 8
		}
	}
	return size
}
