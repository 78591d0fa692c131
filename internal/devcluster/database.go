package devcluster

import (
	"cmp"
	"encoding/json"
	"net/http"
	"slices"
	"strconv"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/node/service"
	"github.com/kindred-db/kindred/internal/server/transport"
	"github.com/kindred-db/kindred/placement"
)

// A test's set-up may choose a database's concurrency through Firestore's admin API. Here that is a setting
// of the whole cluster, so only a cluster for tests lets one database's name stand for all.

// databasePattern has no wildcard named project, which would let in a token of that project alone.
const databasePattern = "/v1/projects/{owner}/databases/{database}"

// concurrencyMode is one of Google's, and the settings that behave so.
type concurrencyMode struct {
	name        string
	number      int
	mode        placement.Mode
	concurrency placement.Concurrency
}

var concurrencyModes = []concurrencyMode{
	{"OPTIMISTIC", 1, placement.Firestore, placement.Optimistic},
	{"PESSIMISTIC", 2, placement.Firestore, placement.Pessimistic},
	{"OPTIMISTIC_WITH_ENTITY_GROUPS", 3, placement.Classic, placement.Optimistic},
}

// Database is the part of Firestore's resource that means something here.
type Database struct {
	// TypeURL is set only inside an operation.
	TypeURL         string `json:"@type,omitempty"`
	Name            string `json:"name"`
	Type            string `json:"type"`
	ConcurrencyMode string `json:"concurrencyMode"`
}

// Operation is an update of a resource, which is done by the time that it is answered.
type Operation[Resource any] struct {
	Name     string   `json:"name"`
	Done     bool     `json:"done"`
	Response Resource `json:"response"`
}

func updateMask(r *http.Request) string {
	return cmp.Or(r.URL.Query().Get("updateMask"), r.URL.Query().Get("update_mask"))
}

func requestedDatabase(r *http.Request) (Database, error) {
	project, database := r.PathValue("owner"), r.PathValue("database")
	_, err := namedDatabase(project, database)
	return Database{Name: "projects/" + project + "/databases/" + database, Type: "DATASTORE_MODE"}, err
}

func (c *Cluster) getDatabaseRoute(self int) transport.HTTPRoute {
	return transport.JSONRoute(transport.Route{Name: "Emulator.getDatabase", Access: transport.Read}, "GET "+databasePattern,
		func(r *http.Request, _ struct{}) (Database, error) {
			n := c.Node(self)
			if n == nil || n.Cluster.Catalog() == nil {
				return Database{}, service.ErrNoCluster
			}
			settings := n.Cluster.Catalog().Settings
			database, err := requestedDatabase(r)
			for _, m := range concurrencyModes {
				if m.mode == settings.Mode && m.concurrency == settings.Concurrency {
					database.ConcurrencyMode = m.name
				}
			}
			return database, err
		})
}

func (c *Cluster) updateDatabaseRoute() transport.HTTPRoute {
	return transport.JSONRoute(transport.Route{Name: "Emulator.updateDatabase", Access: transport.Admin}, "PATCH "+databasePattern,
		func(r *http.Request, fields map[string]json.RawMessage) (op Operation[Database], _ error) {
			database, err := requestedDatabase(r)
			if err != nil {
				return op, err
			}
			chosen, err := chosenConcurrency(updateMask(r), fields)
			if err != nil {
				return op, err
			}
			database.TypeURL, database.ConcurrencyMode = "type.googleapis.com/google.firestore.admin.v1.Database", chosen.name
			return Operation[Database]{database.Name + "/operations/update", true, database},
				c.Configure(r.Context(), func(s *placement.Settings) { *s = s.InMode(chosen.mode, &chosen.concurrency) })
		})
}

// chosenConcurrency reads an update. As in any of Google's JSON, a field has two names, and an enum a name and a number.
func chosenConcurrency(mask string, fields map[string]json.RawMessage) (concurrencyMode, error) {
	if mask != "concurrencyMode" && mask != "concurrency_mode" {
		return concurrencyMode{}, dberr.Invalidf("updateMask is %.100q; Kindred can update only concurrencyMode", mask)
	}
	given := cmp.Or(string(fields["concurrencyMode"]), string(fields["concurrency_mode"]), "missing")
	i := slices.IndexFunc(concurrencyModes, func(m concurrencyMode) bool { return given == strconv.Quote(m.name) || given == strconv.Itoa(m.number) })
	if i < 0 {
		return concurrencyMode{}, dberr.Invalidf("concurrencyMode is %.100s; give PESSIMISTIC, OPTIMISTIC or OPTIMISTIC_WITH_ENTITY_GROUPS", given)
	}
	return concurrencyModes[i], nil
}
