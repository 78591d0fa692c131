package auth

import (
	"crypto/sha256"
	"slices"
	"strings"
	"sync/atomic"

	"cloud.google.com/go/datastore/apiv1/datastorepb"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/server/transport"
	"github.com/kindred-db/kindred/placement"
)

// The routes that manage tokens. They are all that the cluster key opens.
var (
	CreateRoute = transport.Route{Name: "CreateToken", Access: transport.Admin}
	ListRoute   = transport.Route{Name: "ListTokens", Access: transport.Admin}
	RevokeRoute = transport.Route{Name: "RevokeToken", Access: transport.Admin}
)

var (
	errNoToken   = dberr.New(dberr.Unauthenticated, "this node needs a token: send \"Authorization: Bearer TOKEN\", give a command --token-file, or connect through kindred proxy")
	errBadToken  = dberr.New(dberr.Unauthenticated, "the token is not one of this cluster's, or has been revoked")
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
	byHash map[digest]*placement.Token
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
	if token := g.index(catalog).byHash[hash]; token != nil {
		return bearer{token}, nil
	}
	return nil, errBadToken
}

func (g *Guard) index(catalog *placement.Catalog) *tokenIndex {
	index := g.known.Load()
	if index == nil || index.of != catalog {
		index = &tokenIndex{catalog, make(map[digest]*placement.Token, len(catalog.Tokens))}
		for i, token := range catalog.Tokens {
			index.byHash[digest(token.Hash)] = &catalog.Tokens[i]
		}
		g.known.Store(index)
	}
	return index
}

type keyholder struct{}

func (keyholder) Permit(call transport.Call) error {
	if call.Route != CreateRoute && call.Route != ListRoute && call.Route != RevokeRoute {
		return errKeyholder
	}
	return nil
}

type bearer struct{ *placement.Token }

func (b bearer) Permit(call transport.Call) error {
	switch {
	case roles[b.Role] < accessFor(call):
		return dberr.New(dberr.Denied, "the token %q has the role %s, which is not enough for %s", b.Name, b.Role, call.Name)
	case len(b.Projects) == 0 || call.Access == transport.AnyToken || call.Route == transport.ReflectionRoute:
		return nil
	case call.Project == "" || spansProjects(call):
		return dberr.New(dberr.Denied, "the token %q is limited to projects, and this call of %s is about the whole cluster", b.Name, call.Name)
	case !slices.Contains(b.Projects, call.Project):
		return dberr.New(dberr.Denied, "the token %q does not reach the project %q, only %q", b.Name, call.Project, b.Projects)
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
