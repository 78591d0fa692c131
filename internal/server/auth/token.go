// Package auth decides who may make a call: it makes bearer tokens, and holds
// every route to the role and the projects of the token that comes with it.
package auth

import (
	"crypto/rand"
	"crypto/sha256"
	"regexp"
	"slices"
	"time"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/model/entity"
	"github.com/kindred-db/kindred/internal/opsapi"
	"github.com/kindred-db/kindred/internal/server/transport"
	"github.com/kindred-db/kindred/placement"
)

// The catalog is one value that every node copies, so tokens must stay a small part of it.
const (
	maxTokens   = 1000
	maxProjects = 32
)

// roles gives each role its access. A role that this version does not know has none.
var roles = map[string]transport.Access{"monitor": transport.Monitor, "reader": transport.Read, "writer": transport.Write, "admin": transport.Admin}

var tokenName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.@-]{0,63}$`)

// Validate returns an Invalid error for a grant that cannot be made.
func Validate(g opsapi.Grant) error {
	switch {
	case !tokenName.MatchString(g.Name):
		return dberr.Invalidf("a token's name is 1 to 64 letters, digits and _ . @ -, starting with a letter or a digit")
	case roles[g.Role] == 0:
		return dberr.Invalidf("the role is %q; give monitor, reader, writer or admin", g.Role)
	case roles[g.Role] == transport.Monitor && len(g.Projects) > 0:
		return dberr.Invalidf("a monitor token cannot be limited to projects, since status and metrics are about the whole cluster")
	case len(g.Projects) > maxProjects:
		return dberr.Invalidf("a token may be limited to at most %d projects", maxProjects)
	}
	for _, project := range g.Projects {
		if _, err := entity.NewPartition(project, "", nil); err != nil {
			return err
		}
	}
	return nil
}

// Mint returns a new token, and what is to be stored of it.
// A token is random, so a plain hash is enough to keep it secret.
func Mint(g opsapi.Grant, now time.Time) (secret string, stored placement.Token) {
	secret = "kindred_" + rand.Text()
	hash := sha256.Sum256([]byte(secret))
	return secret, placement.Token{Name: g.Name, Role: g.Role, Projects: g.Projects, Created: now.UTC().Truncate(time.Second), Hash: hash[:]}
}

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
		return dberr.New(dberr.NotFound, "there is no token of that name; kindred token list shows the names")
	}
	c.Tokens = slices.Delete(c.Tokens, i, i+1)
	return nil
}

func indexOf(c *placement.Catalog, name string) int {
	return slices.IndexFunc(c.Tokens, func(t placement.Token) bool { return t.Name == name })
}
