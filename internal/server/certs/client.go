package certs

import (
	"crypto/tls"
	"log/slog"
	"sync/atomic"
	"time"
)

// rereadEvery is how often a client's files are read, at most. A token is asked for at every call.
const rereadEvery = 250 * time.Millisecond

// Client is the authority and the token of a program that runs for long. It follows their files.
type Client struct {
	trust  *reloading[*tls.Config]
	token  *reloading[string]
	latest atomic.Pointer[clientFiles]
}

type clientFiles struct {
	trust  *tls.Config
	token  string
	readAt time.Time
}

// FollowClient reads a client's files. Either path may be empty.
func FollowClient(caPath, tokenPath string, log *slog.Logger) (c *Client, err error) {
	c = new(Client)
	c.latest.Store(new(clientFiles))
	if caPath != "" {
		if c.trust, err = follow(log, parseTrust, caPath); err != nil {
			return nil, err
		}
	}
	if tokenPath != "" {
		c.token, err = follow(log, parseSecret, tokenPath)
	}
	return c, err
}

// Latest returns what the files held a moment ago or, while they are unfit, the last that they held before.
func (c *Client) Latest() (trust *tls.Config, token string) {
	files := c.latest.Load()
	if time.Since(files.readAt) > rereadEvery {
		files = &clientFiles{readAt: time.Now()}
		if c.trust != nil {
			files.trust = c.trust.current()
		}
		if c.token != nil {
			files.token = c.token.current()
		}
		c.latest.Store(files)
	}
	return files.trust, files.token
}
