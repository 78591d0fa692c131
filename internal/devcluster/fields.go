package devcluster

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/opsapi"
	"github.com/kindred-db/kindred/internal/server/transport"
	"github.com/kindred-db/kindred/placement"
)

// Firestore's admin API keeps a TTL policy in a field of a collection group, which is a property of a kind.
// As with concurrency, one database's name stands for all.

const (
	fieldsPattern = databasePattern + "/collectionGroups/{kind}/fields"
	fieldPattern  = fieldsPattern + "/{property}"
	// EveryKind stands for a kind in a request to list fields.
	EveryKind = "-"
)

// Field is the part of Firestore's resource that means something here.
type Field struct {
	// TypeURL is set only inside an operation.
	TypeURL string     `json:"@type,omitempty" yaml:"-"`
	Name    string     `json:"name" yaml:"name"`
	TTL     *TTLConfig `json:"ttlConfig,omitempty" yaml:"ttlConfig,omitempty"`
}

// TTLConfig is a field's policy.
type TTLConfig struct {
	Offset string `json:"expirationOffset,omitempty" yaml:"expirationOffset,omitempty"`
	State  string `json:"state,omitempty" yaml:"state"`
}

// Fields is a list of those that have a policy.
type Fields struct {
	Fields []Field `json:"fields"`
}

func (c *Cluster) listFieldsRoute() transport.HTTPRoute {
	return transport.JSONRoute(transport.Route{Name: "Emulator.listFields", Access: transport.Read}, "GET "+fieldsPattern, func(r *http.Request, _ struct{}) (Fields, error) {
		if filter := r.URL.Query().Get("filter"); filter != "ttlConfig:*" {
			return Fields{}, dberr.Invalidf("filter is %.100q; Kindred can list only ttlConfig:*", filter)
		}
		database, policies, err := c.policiesFor(r)
		listed := Fields{Fields: []Field{}}
		for _, p := range policies {
			if kind := r.PathValue("kind"); kind == EveryKind || kind == p.Kind {
				listed.Fields = append(listed.Fields, fieldOf(database, p.Kind, p.Property, policies))
			}
		}
		return listed, err
	})
}

func (c *Cluster) getFieldRoute() transport.HTTPRoute {
	return transport.JSONRoute(transport.Route{Name: "Emulator.getField", Access: transport.Read}, "GET "+fieldPattern, func(r *http.Request, _ struct{}) (Field, error) {
		return c.requestedField(r)
	})
}

func (c *Cluster) updateFieldRoute() transport.HTTPRoute {
	return transport.JSONRoute(transport.Route{Name: "Emulator.updateField", Access: transport.Admin}, "PATCH "+fieldPattern, c.updateField)
}

func (c *Cluster) policiesFor(r *http.Request) (Database, []opsapi.TTLStatus, error) {
	database, err := requestedDatabase(r)
	if err != nil {
		return database, nil, err
	}
	n, err := c.connected()
	if err != nil {
		return database, nil, err
	}
	policies, err := n.Indexes.ListTTL(r.Context())
	return database, policies, err
}

// requestedProperty drops the backticks in which a field's path puts an unusual name.
func requestedProperty(r *http.Request) string {
	return strings.ReplaceAll(r.PathValue("property"), "`", "")
}

func (c *Cluster) requestedField(r *http.Request) (Field, error) {
	database, policies, err := c.policiesFor(r)
	return fieldOf(database, r.PathValue("kind"), requestedProperty(r), policies), err
}

func fieldOf(in Database, kind, property string, policies []opsapi.TTLStatus) Field {
	field := Field{Name: in.Name + "/collectionGroups/" + kind + "/fields/" + property}
	for _, p := range policies {
		if p.Kind != kind || p.Property != property {
			continue
		}
		field.TTL = &TTLConfig{State: "ACTIVE"}
		if p.State == opsapi.IndexCreating {
			field.TTL.State = "CREATING"
		}
		if p.OffsetSeconds > 0 {
			field.TTL.Offset = fmt.Sprintf("%ds", p.OffsetSeconds)
		}
	}
	return field
}

func (c *Cluster) updateField(r *http.Request, body map[string]json.RawMessage) (op Operation[Field], _ error) {
	wanted := placement.TTLPolicy{Kind: r.PathValue("kind"), Property: requestedProperty(r)}
	enable, err := readTTLConfig(updateMask(r), body, &wanted)
	if err != nil {
		return op, err
	}
	database, policies, err := c.policiesFor(r)
	if err != nil {
		return op, err
	}
	for _, p := range policies {
		if enable && p.Kind == wanted.Kind && p.Property != wanted.Property {
			return op, dberr.New(dberr.Precondition, "the kind %.100q has a TTL policy on %.100q, and may have only one; disable that first", p.Kind, p.Property)
		}
	}
	switch {
	case enable:
		err = c.SetTTL(r.Context(), wanted)
	case fieldOf(database, wanted.Kind, wanted.Property, policies).TTL != nil:
		err = c.RemoveTTL(r.Context(), wanted.Kind)
	}
	if err == nil {
		err = c.awaitPolicies(r.Context())
	}
	if err != nil {
		return op, err
	}
	field, err := c.requestedField(r)
	field.TypeURL = "type.googleapis.com/google.firestore.admin.v1.Field"
	return Operation[Field]{database.Name + "/operations/update", true, field}, err
}

// readTTLConfig reports whether an update asks for a policy, and fills in its offset.
func readTTLConfig(mask string, body map[string]json.RawMessage, into *placement.TTLPolicy) (enable bool, _ error) {
	if mask != "ttlConfig" && mask != "ttl_config" {
		return false, dberr.Invalidf("updateMask is %.100q; Kindred can update only ttlConfig", mask)
	}
	var config *struct {
		Camel string `json:"expirationOffset"`
		Snake string `json:"expiration_offset"`
	}
	if err := json.Unmarshal([]byte(cmp.Or(string(body["ttlConfig"]), string(body["ttl_config"]), "null")), &config); err != nil {
		return false, dberr.Invalidf(`ttlConfig must be an object, such as {} or {"expirationOffset": "3600s"}`)
	}
	if config == nil {
		return false, nil
	}
	given := cmp.Or(config.Camel, config.Snake, "0s")
	offset, err := time.ParseDuration(given)
	if err != nil || offset%time.Second != 0 {
		return false, dberr.Invalidf("expirationOffset is %.100q; give whole seconds, such as 3600s", given)
	}
	into.OffsetSeconds = int64(offset / time.Second)
	return true, into.Validate()
}
