// Package console is the web console: static files that run in the browser, and
// call the same HTTP API, with the same token, as any other client.
package console

import (
	"cmp"
	"embed"
	"io/fs"
	"mime"
	"net/http"
	"path"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/server/transport"
)

//go:embed static
var files embed.FS

// policy lets a page load and call nothing but its own node, and make no markup or code out of text.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"

// Routes serves the console at /console. The files hold no data, so they need no token.
func Routes() []transport.HTTPRoute {
	return []transport.HTTPRoute{
		{Route: transport.Route{Name: "Console", Access: transport.Public}, Pattern: "GET /console", Handle: serve},
		{Route: transport.Route{Name: "ConsoleFile", Access: transport.Public}, Pattern: "GET /console/{file...}", Handle: serve},
	}
}

func serve(w http.ResponseWriter, r *http.Request) error {
	name := cmp.Or(r.PathValue("file"), "index.html")
	content, err := fs.ReadFile(files, "static/"+name)
	if err != nil {
		return dberr.New(dberr.NotFound, "the console has no file %.100q", name)
	}
	header := w.Header()
	header.Set("Content-Type", mime.TypeByExtension(path.Ext(name)))
	header.Set("Content-Security-Policy", policy)
	header.Set("Referrer-Policy", "no-referrer")
	header.Set("Cache-Control", "no-cache")
	_, err = w.Write(content)
	return err
}
