package transport

import (
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/kindred-db/kindred/internal/base/dberr"
)

// JSONRoute makes a route of the operator's API, which takes and gives JSON. An empty body is a zero request.
func JSONRoute[Request, Reply any](route Route, pattern string, handle func(*http.Request, Request) (Reply, error)) HTTPRoute {
	return HTTPRoute{Route: route, Pattern: pattern, Handle: func(w http.ResponseWriter, r *http.Request) error {
		req, err := ReadJSON[Request](w, r)
		if err != nil {
			return err
		}
		reply, err := handle(r, req)
		if err != nil {
			return err
		}
		w.Header().Set("Content-Type", "application/json")
		return json.NewEncoder(w).Encode(reply)
	}}
}

// ReadJSON reads the body of a request to the operator's API.
func ReadJSON[Request any](w http.ResponseWriter, r *http.Request) (req Request, err error) {
	const maxBody = 1 << 20
	// A connection that takes no deadline is broken, and the read will say so.
	control := http.NewResponseController(w)
	_ = control.SetReadDeadline(time.Now().Add(openTimeout))
	decoder := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxBody))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&req); err != nil && !errors.Is(err, io.EOF) {
		return req, dberr.Invalidf("the request's body: %v", err)
	}
	_ = control.SetReadDeadline(time.Time{})
	return req, nil
}
