package auth

import (
	"crypto/sha256"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"cloud.google.com/go/datastore/apiv1/datastorepb"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/server/transport"
	"github.com/kindred-db/kindred/placement"
)

// The routes that manage tokens. They are all that the cluster key opens.
var (
	CreateRoute = transport.Route{Name: "CreateToken", Access: transport.Admin}
	ListRoute   = transport.Route{Name: "ListTokens", Access: transport.Admin}
	RotateRoute = transport.Route{Name: "RotateToken", Access: transport.Admin}
	RevokeRoute = transport.Route{Name: "RevokeToken", Access: transport.Admin}
)

// backupRoutes are what the role backup opens, beyond what any token may call.
var backupRoutes = []string{"SnapshotCluster", "PinCluster", "ScanCluster", "RecordBackup"}

var (
	errNoToken   = dberr.New(dberr.Unauthenticated, "this node needs a token: send \"Authorization: Bearer TOKEN\", give a command --token-file, or connect through kindred proxy")
	errBadToken  = dberr.New(dberr.Unauthenticated, "the token is not one of this cluster's, or has been revoked or rotated")
	errKeyholder = dberr.New(dberr.Denied, "the cluster key only manages tokens")
	errNoCatalog = dberr.New(dberr.Unavailable, "this node cannot check tokens until it has found or joined a cluster")
)

type digest = [sha256.Size]byte

// Guard holds a client port to the tokens in a catalog.
type Guard struct {
	catalog   func() *placement.Catalog
	keyholder digest
	known     atomic.Pointer[tokenIndex]
}

// tokenIndex is one catalog's tokens. Only hashes are compared, so timing tells nothing of a token.
type tokenIndex struct {
	of     *placement.Catalog
	byHash map[digest]*proof
}

// proof is a secret, and the token that it proves.
type proof struct {
	placement.Secret
	of bearer
}

// NewGuard returns a guard that also lets the bearer of keyholder manage tokens.
func NewGuard(catalog func() *placement.Catalog, keyholder string) *Guard {
	return &Guard{catalog: catalog, keyholder: sha256.Sum256([]byte(keyholder))}
}

// Identify implements transport.Guard.
func (g *Guard) Identify(authorization string) (transport.Caller, error) {
	scheme, secret, _ := strings.Cut(authorization, " ")
	if secret = strings.TrimSpace(secret); secret == "" || !strings.EqualFold(scheme, "Bearer") {
		return nil, errNoToken
	}
	hash := sha256.Sum256([]byte(secret))
	if hash == g.keyholder {
		return keyholder{}, nil
	}
	catalog := g.catalog()
	if catalog == nil {
		return nil, errNoCatalog
	}
	found := g.index(catalog).byHash[hash]
	switch {
	case found == nil:
		return nil, errBadToken
	case found.Expires.IsZero() || !found.Expired(time.Now()):
		return found.of, nil
	case slices.Equal(found.Hash, found.of.Hash):
		return found.of, dberr.New(dberr.Unauthenticated, "the token %q expired at %s; `kindred token rotate` renews it", found.of.Name, found.Expires.Format(time.RFC3339))
	}
	return found.of, dberr.New(dberr.Unauthenticated, "the token %q has been rotated, and this secret of it ended at %s; use the new one", found.of.Name, found.Expires.Format(time.RFC3339))
}

func (g *Guard) index(catalog *placement.Catalog) *tokenIndex {
	index := g.known.Load()
	if index == nil || index.of != catalog {
		index = &tokenIndex{catalog, make(map[digest]*proof, len(catalog.Tokens))}
		for i, token := range catalog.Tokens {
			for _, secret := range append([]placement.Secret{token.Secret}, token.Retiring...) {
				index.byHash[digest(secret.Hash)] = &proof{secret, bearer{&catalog.Tokens[i]}}
			}
		}
		g.known.Store(index)
	}
	return index
}

type keyholder struct{}

// Identity returns a name that no token can have.
func (keyholder) Identity() (name, role string) { return "(cluster key)", "" }

func (keyholder) Permit(call transport.Call) error {
	if !slices.Contains([]transport.Route{CreateRoute, ListRoute, RotateRoute, RevokeRoute}, call.Route) {
		return errKeyholder
	}
	return nil
}

type bearer struct{ *placement.Token }

func (b bearer) Identity() (name, role string) { return b.Name, b.Role }

func (b bearer) Permit(call transport.Call) error {
	switch {
	case b.Role == backupRole && slices.Contains(backupRoutes, call.Name):
		return nil
	case roles[b.Role] < accessFor(call):
		return dberr.New(dberr.Denied, "the token %q has the role %s, which is not enough for %s", b.Name, b.Role, call.Name)
	case len(b.Projects) == 0 || call.Access == transport.AnyToken || call.Route == transport.ReflectionRoute:
		return nil
	case call.Project == "" || spansProjects(call):
		return dberr.New(dberr.Denied, "the token %q is limited to projects, and this call of %s is about the whole cluster", b.Name, call.Name)
	case !slices.Contains(b.Projects, call.Project):
		return dberr.New(dberr.Denied, "the token %q does not reach the project %q, only %q", b.Name, call.Project, b.Projects)
	case len(b.Namespaces) > 0:
		return b.permitNamespaces(call)
	}
	return nil
}

// accessFor lets a reader end a transaction as clients do, with a Commit that writes nothing.
func accessFor(call transport.Call) transport.Access {
	if commit, ok := call.Request.(*datastorepb.CommitRequest); ok && len(commit.GetMutations()) == 0 {
		return transport.Read
	}
	return call.Access
}

// spansProjects reports whether a call reaches past the project that it names. Composite
// indexes serve every project, and a node's files may hold any project's exports.
func spansProjects(call transport.Call) bool { return strings.HasPrefix(call.Name, "DatastoreAdmin.") }

// OnlyReads reports whether a caller is known, and may not write.
func OnlyReads(caller transport.Caller) bool {
	b, known := caller.(bearer)
	return known && roles[b.Role] < transport.Write
}
