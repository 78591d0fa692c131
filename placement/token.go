package placement

import "time"

// Token is what the cluster keeps of a bearer token, which is never the token itself.
type Token struct {
	Name string
	// Role is reader, writer or admin.
	Role string
	// Projects are the only ones that it reaches. With none, it reaches the whole cluster.
	Projects []string `json:",omitempty"`
	Created  time.Time
	// Hash is the SHA-256 of the token.
	Hash []byte `json:",omitempty"`
}
