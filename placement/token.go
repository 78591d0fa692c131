package placement

import "time"

// Token is what the cluster keeps of a bearer token, which is never the token itself.
type Token struct {
	Name string `json:"Name"`
	// Role is reader, writer or admin.
	Role string `json:"Role"`
	// Projects are the only ones that it reaches. With none, it reaches the whole cluster.
	Projects []string  `json:"Projects,omitempty"`
	Created  time.Time `json:"Created"`
	// Hash is the SHA-256 of the token.
	Hash []byte `json:"Hash,omitempty"`
}
