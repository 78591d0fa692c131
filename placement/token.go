package placement

import "time"

// Token is what the cluster keeps of a bearer token, which is never the token itself.
type Token struct {
	Name string `json:"Name"`
	// Role is monitor, backup, reader, writer or admin.
	Role string `json:"Role"`
	// Projects are the only ones that it reaches. With none, it reaches the whole cluster.
	Projects []string `json:"Projects,omitempty"`
	// Namespaces, if any, are the only ones that it reaches in those projects.
	Namespaces []string `json:"Namespaces,omitempty"`
	// Created is when its present secret was made.
	Created time.Time `json:"Created"`
	Secret
	// Retiring are the secrets that it had before it was rotated. Each has an end.
	Retiring []Secret `json:"Retiring,omitempty"`
}

// Secret is one text that proves a token.
type Secret struct {
	// Hash is the SHA-256 of the text.
	Hash []byte `json:"Hash,omitempty"`
	// Expires is zero for a secret that never does.
	Expires time.Time `json:"Expires,omitzero"`
}

// Expired reports whether the secret is refused at a time.
func (s Secret) Expired(now time.Time) bool { return !s.Expires.IsZero() && !now.Before(s.Expires) }
