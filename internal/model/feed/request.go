package feed

import (
	"cmp"
	"errors"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/base/wire"
	"github.com/kindred-db/kindred/internal/model/entity"
)

// Filter picks some of a project's entities. An empty list leaves none out. Only a revert's may have no project, for all.
type Filter struct {
	Project                      string
	Databases, Namespaces, Kinds []string
}

// maxNames bounds each list.
const maxNames = 100

// Validate is CheckNames for a feed, which must have a project.
func (f Filter) Validate() error {
	_, err := entity.NewPartition(f.Project, "", nil)
	return cmp.Or(err, f.CheckNames())
}

// CheckNames refuses a name that no entity can have.
func (f Filter) CheckNames() error {
	if max(len(f.Databases), len(f.Namespaces), len(f.Kinds)) > maxNames {
		return dberr.Invalidf("a filter may name at most %d databases, and as many namespaces and kinds", maxNames)
	}
	if f.Project == "" && len(f.Databases) > 0 {
		return dberr.Invalidf("the database %q needs a project", f.Databases[0])
	}
	project := cmp.Or(f.Project, "any")
	_, err := entity.NewPartition(project, "", nil)
	for i := 0; err == nil && i < len(f.Databases); i++ {
		_, err = entity.NewPartition(project, f.Databases[i], nil)
	}
	for i := 0; err == nil && i < len(f.Namespaces); i++ {
		_, err = entity.NewPartition(project, "", &pb.PartitionId{NamespaceId: f.Namespaces[i]})
	}
	for i := 0; err == nil && i < len(f.Kinds); i++ {
		err = entity.CheckName("kind", f.Kinds[i], true)
	}
	return err
}

// Prefix starts the key of every entity that passes.
func (f Filter) Prefix() string {
	switch {
	case f.Project == "":
		return ""
	case len(f.Databases) != 1:
		return entity.ProjectPrefix(f.Project)
	case len(f.Namespaces) != 1:
		return entity.DatabasePrefix(f.Project, f.Databases[0])
	}
	return entity.Partition{Project: f.Project, Database: f.Databases[0], Namespace: f.Namespaces[0]}.Prefix()
}

// OnlyKind returns the kind of a filter that passes one kind of one partition, and otherwise "".
func (f Filter) OnlyKind() string {
	if len(f.Databases) == 1 && len(f.Namespaces) == 1 && len(f.Kinds) == 1 {
		return f.Kinds[0]
	}
	return ""
}

// Passes reports whether an entity is picked.
func (f Filter) Passes(key entity.Key) bool {
	if key[0] == 0 { // It is one of the cluster's own.
		return false
	}
	p := key.Partition()
	return (f.Project == "" || p.Project == f.Project) && among(f.Databases, p.Database) && among(f.Namespaces, p.Namespace) && (len(f.Kinds) == 0 || slices.Contains(f.Kinds, key.Kind()))
}

func among(names []string, name string) bool { return len(names) == 0 || slices.Contains(names, name) }

// AppendWire appends the form that is sent.
func (f *Filter) AppendWire(b []byte) []byte {
	b = wire.AppendBytes(b, f.Project)
	for _, names := range [][]string{f.Databases, f.Namespaces, f.Kinds} {
		b = wire.AppendUint(b, len(names))
		for _, name := range names {
			b = wire.AppendBytes(b, name)
		}
	}
	return b
}

// ReadWire reads what AppendWire wrote.
func (f *Filter) ReadWire(r *wire.Reader) {
	f.Project = r.Text()
	for _, names := range []*[]string{&f.Databases, &f.Namespaces, &f.Kinds} {
		for range r.Count() {
			*names = append(*names, r.Text())
		}
	}
}

// Request opens a feed. With neither Since nor Initial, that starts now.
type Request struct {
	Filter
	// Since is a position, or a time in RFC 3339.
	Since string
	// Initial first sends what exists, now or at the time given. A position says for itself whether that is done.
	Initial bool
}

// Start returns where the request starts. A time leaves the position's Cluster zero, and now leaves its time zero too.
func (r Request) Start() (Position, error) {
	start := Position{Point: EndOf(0), Initial: r.Initial}
	if r.Initial {
		start.Key = ""
	}
	if r.Since == "" {
		return start, nil
	}
	// A plus that was not escaped arrives as a space.
	if at, err := time.Parse(time.RFC3339Nano, strings.Replace(r.Since, " ", "+", 1)); err == nil {
		start.At = max(hlc.FromTime(at), 1)
		return start, nil
	}
	position, err := ParsePosition(r.Since)
	if err != nil {
		return position, dberr.Invalidf("since is %.100q; give a line's position, or a time such as 2030-01-31T09:00:00Z", r.Since)
	}
	return position, nil
}

// Query returns the request's parameters in a URL.
func (r Request) Query() string {
	values := url.Values{"database": r.Databases, "namespace": r.Namespaces, "kind": r.Kinds}
	if r.Since != "" {
		values.Set("since", r.Since)
	}
	if r.Initial {
		values.Set("initial", "true")
	}
	return values.Encode()
}

// ParseRequest reads what Query returned, and checks it.
func ParseRequest(project, query string) (r Request, err error) {
	values, err := url.ParseQuery(query)
	if err != nil {
		return r, dberr.Invalidf("the URL's parameters: %v", err)
	}
	r.Project = project
	for _, name := range slices.Sorted(maps.Keys(values)) {
		given := values[name]
		switch {
		case name == "database":
			r.Databases = given
		case name == "namespace":
			r.Namespaces = given
		case name == "kind":
			r.Kinds = given
		case name != "since" && name != "initial":
			return r, dberr.Invalidf("a change feed has no parameter %.100q, only database, namespace, kind, since and initial", name)
		case len(given) > 1 || given[0] == "":
			// A script whose variable is empty would otherwise start from now, and miss changes.
			return r, dberr.Invalidf("the parameter %s takes one value, which may not be empty", name)
		case name == "since":
			r.Since = given[0]
		default:
			if r.Initial, err = strconv.ParseBool(given[0]); err != nil {
				return r, dberr.Invalidf("initial is %.100q; give true or false", given[0])
			}
		}
	}
	_, err = r.Start()
	return r, errors.Join(r.Validate(), err)
}
