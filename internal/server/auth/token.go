// Package auth decides who may make a call: it makes bearer tokens, and holds
// every route to the role and the projects of the token that comes with it.
package auth

import (
	"crypto/rand"
	"crypto/sha256"
	"regexp"
	"slices"
	"time"

	"cloud.google.com/go/datastore/apiv1/datastorepb"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/model/entity"
	"github.com/kindred-db/kindred/internal/opsapi"
	"github.com/kindred-db/kindred/internal/server/transport"
	"github.com/kindred-db/kindred/placement"
)

// The catalog is one value that every node copies, so tokens must stay a small part of it.
const (
	maxTokens     = 1000
	maxProjects   = 32
	maxNamespaces = 32
	maxRetiring   = 4
)

// roles gives each role its access. A role that this version does not know has none.
var roles = map[string]transport.Access{
	"monitor": transport.Monitor, backupRole: transport.AnyToken, "reader": transport.Read, "writer": transport.Write, AdminRole: transport.Admin,
}

// AdminRole may do everything.
const AdminRole = "admin"

const backupRole = "backup"

var tokenName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.@-]{0,63}$`)

// Validate returns an Invalid error for a grant that cannot be made.
func Validate(g opsapi.Grant) error {
	switch {
	case !tokenName.MatchString(g.Name):
		return dberr.Invalidf("a token's name is 1 to 64 letters, digits and _ . @ -, starting with a letter or a digit")
	case roles[g.Role] == 0:
		return dberr.Invalidf("the role is %q; give monitor, backup, reader, writer or admin", g.Role)
	case roles[g.Role] == transport.Monitor && len(g.Projects) > 0:
		return dberr.Invalidf("a monitor token cannot be limited to projects, since status and metrics are about the whole cluster")
	case g.Role == backupRole && len(g.Projects) > 0:
		return dberr.Invalidf("a backup token cannot be limited to projects, since a backup is of the whole cluster")
	case len(g.Projects) > maxProjects || len(g.Namespaces) > maxNamespaces:
		return dberr.Invalidf("a token may be limited to at most %d projects and %d namespaces", maxProjects, maxNamespaces)
	case len(g.Namespaces) > 0 && (len(g.Projects) == 0 || g.Role == AdminRole):
		return dberr.Invalidf("only a reader or a writer that is limited to projects can be limited to namespaces")
	}
	for _, namespace := range g.Namespaces {
		if _, err := entity.NewPartition(g.Projects[0], "", &datastorepb.PartitionId{NamespaceId: namespace}); err != nil {
			return err
		}
	}
	for _, project := range g.Projects {
		if _, err := entity.NewPartition(project, "", nil); err != nil {
			return err
		}
	}
	return nil
}

// NewSecret returns a secret's text, and what is to be stored of it. The text is random, so a plain hash is enough to keep it.
func NewSecret(expires, now time.Time) (text string, stored placement.Secret, err error) {
	text = "kindred_" + rand.Text()
	hash := sha256.Sum256([]byte(text))
	stored = placement.Secret{Hash: hash[:], Expires: expires.UTC()}
	if stored.Expired(now) {
		return "", stored, dberr.Invalidf("the token would expire at %s, which has passed", stored.Expires.Format(time.RFC3339))
	}
	return text, stored, nil
}

// NewToken returns what is to be stored of a new token.
func NewToken(g opsapi.Grant, secret placement.Secret, now time.Time) placement.Token {
	return placement.Token{Name: g.Name, Role: g.Role, Projects: g.Projects, Namespaces: g.Namespaces, Created: now.UTC().Truncate(time.Second), Secret: secret}
}

// Rotate gives a token a new secret, and ends its older ones after an overlap at the latest. All of them
// stay good until then, since a rotation whose answer was lost is run again while the oldest is still in use.
// A secret with no end of its own lasts as long as the one before it was to.
func Rotate(c *placement.Catalog, name string, secret placement.Secret, overlap time.Duration, now time.Time) error {
	i := indexOf(c, name)
	if i < 0 {
		return errNoSuchToken
	}
	token := &c.Tokens[i]
	if slices.Equal(token.Hash, secret.Hash) {
		return placement.ErrUnchanged // An earlier attempt at this change took effect.
	}
	now = now.UTC().Truncate(time.Second)
	if secret.Expires.IsZero() && !token.Expires.IsZero() {
		secret.Expires = now.Add(token.Expires.Sub(token.Created))
	}
	// Those that ended before this rotation are forgotten. The one that it replaces is kept, so that its refusal can say why.
	retiring := append(slices.DeleteFunc(token.Retiring, func(s placement.Secret) bool { return s.Expired(now) || overlap == 0 }), token.Secret)
	if len(retiring) > maxRetiring {
		return dberr.New(dberr.Precondition, "the token %q has %d older secrets that are still good; wait until one ends, or rotate with no overlap", name, maxRetiring)
	}
	for i := range retiring {
		if end := now.Add(overlap); !retiring[i].Expired(end) {
			retiring[i].Expires = end
		}
	}
	token.Created, token.Secret, token.Retiring = now, secret, retiring
	return nil
}

var errNoSuchToken = dberr.New(dberr.NotFound, "there is no token of that name; kindred token list shows the names")

// Add puts a token in a catalog.
func Add(c *placement.Catalog, token placement.Token) error {
	switch i := indexOf(c, token.Name); {
	case i >= 0 && slices.Equal(c.Tokens[i].Hash, token.Hash):
		return placement.ErrUnchanged
	case i >= 0:
		return dberr.New(dberr.Exists, "there is already a token named %q; revoke it, or choose another name", token.Name)
	case len(c.Tokens) >= maxTokens:
		return dberr.New(dberr.Precondition, "the cluster has %d tokens, which is the limit; revoke some", maxTokens)
	}
	c.Tokens = append(c.Tokens, token)
	return nil
}

// Revoke takes a token out of a catalog.
func Revoke(c *placement.Catalog, name string) error {
	i := indexOf(c, name)
	if i < 0 {
		return errNoSuchToken
	}
	c.Tokens = slices.Delete(c.Tokens, i, i+1)
	return nil
}

func indexOf(c *placement.Catalog, name string) int {
	return slices.IndexFunc(c.Tokens, func(t placement.Token) bool { return t.Name == name })
}
