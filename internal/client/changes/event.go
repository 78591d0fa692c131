package changes

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"
	"github.com/google/uuid"
	"google.golang.org/protobuf/proto"

	"github.com/kindred-db/kindred/internal/base/protofield"
	"github.com/kindred-db/kindred/internal/model/entity"
	"github.com/kindred-db/kindred/internal/model/feed"
)

// EventTypes are the last words of the types of Eventarc's Datastore events. The last stands for any of the others.
var EventTypes = []string{created, updated, deleted, written}

const created, updated, deleted, written = "created", "updated", "deleted", "written"

func typeOf(c feed.Change) string {
	switch {
	case c.Old == nil:
		return created
	case c.New == nil:
		return deleted
	}
	return updated
}

// event is a CloudEvent in HTTP's binary mode.
type event struct {
	header http.Header
	body   []byte
}

func newEvent(cluster uint64, c feed.Change, eventType string) (e event, err error) {
	const unnamed = "(default)"
	p, path := c.Key.Partition(), pathOf(c.Key)
	database := cmp.Or(p.Database, unnamed)
	e.header = http.Header{"Content-Type": {"application/protobuf"}}
	for name, value := range map[string]string{
		"specversion": "1.0",
		// A change that is delivered again has the same ID.
		"id":         uuid.NewSHA1(uuid.Nil, fmt.Appendf(nil, "%d %d %s %s", cluster, c.At, eventType, string(c.Key))).String(),
		"type":       "google.cloud.datastore.entity.v1." + eventType,
		"source":     "//firestore.googleapis.com/projects/" + p.Project + "/databases/" + database,
		"subject":    "documents/" + path,
		"time":       c.At.RFC3339(),
		"dataschema": "https://github.com/googleapis/google-cloudevents/blob/main/proto/google/events/cloud/datastore/v1/data.proto",
		"project":    p.Project,
		"location":   "local",
		"database":   database,
		"namespace":  cmp.Or(p.Namespace, unnamed),
		"entity":     path,
	} {
		e.header.Set("Ce-"+name, escapeHeader(value))
	}
	e.body, err = eventData(c)
	return e, err
}

// escapeHeader percent-encodes just what CloudEvents' binding to HTTP says to.
func escapeHeader(value string) string {
	var escaped []byte
	for _, c := range []byte(value) {
		if c <= ' ' || c > '~' || c == '"' || c == '%' {
			escaped = fmt.Appendf(escaped, "%%%02X", c)
		} else {
			escaped = append(escaped, c)
		}
	}
	return string(escaped)
}

var segmentEscaper = strings.NewReplacer("~", "~0", "/", "~1")

// pathOf writes a key as Eventarc's filters see it.
func pathOf(key entity.Key) string {
	var segments []string
	for _, e := range key.Proto().GetPath() {
		segments = append(segments, e.GetKind(), cmp.Or(e.GetName(), fmt.Sprintf("__id%d__", e.GetId())))
	}
	for i, segment := range segments {
		if escaped := segmentEscaper.Replace(segment); escaped != segment {
			segments[i] = "__esc" + escaped + "__"
		}
	}
	return strings.Join(segments, "/")
}

// eventData encodes Google's EntityEventData, whose parts are numbered as the API's own are.
func eventData(c feed.Change) (data []byte, err error) {
	const value, oldValue, updateMask = 1<<3 | protofield.Bytes, 2<<3 | protofield.Bytes, 3<<3 | protofield.Bytes
	before, after, err := c.Results()
	add := func(tag protofield.Tag, m proto.Message) {
		encoded, failure := proto.Marshal(m)
		data, err = protofield.AppendBytes(data, tag, encoded), errors.Join(err, failure)
	}
	if after != nil {
		add(value, after)
	}
	if before != nil {
		add(oldValue, before)
	}
	if before != nil && after != nil {
		add(updateMask, &pb.PropertyMask{Paths: differences("", before.GetEntity(), after.GetEntity())})
	}
	return data, err
}

var nameEscaper = strings.NewReplacer(`\`, `\\`, ".", `\.`)

// differences returns the paths of the properties that differ, reaching into embedded entities.
func differences(prefix string, before, after *pb.Entity) (paths []string) {
	names := slices.AppendSeq(slices.Collect(maps.Keys(before.GetProperties())), maps.Keys(after.GetProperties()))
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		was, is, path := before.GetProperties()[name], after.GetProperties()[name], prefix+nameEscaper.Replace(name)
		if proto.Equal(was, is) {
			continue
		}
		var within []string
		if was.GetEntityValue() != nil && is.GetEntityValue() != nil {
			within = differences(path+".", was.GetEntityValue(), is.GetEntityValue())
		}
		if len(within) == 0 {
			within = []string{path}
		}
		paths = append(paths, within...)
	}
	return paths
}
