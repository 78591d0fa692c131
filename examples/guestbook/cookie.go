package main

import (
	"encoding/base64"
	"encoding/json"
	"net/http"
)

// The cookie is not signed, since all that forging it can change is the forger's own page.
const (
	cookieName = "own"
	// cookieSeconds must outlast replication's lag.
	cookieSeconds = 300
	// cookieBytes is within what browsers keep.
	cookieBytes = 3800
)

// ownGreetings returns the visitor's recent greetings, oldest first.
func ownGreetings(r *http.Request) (own []Greeting) {
	cookie, err := r.Cookie(cookieName)
	if err != nil {
		return nil
	}
	if data, err := base64.RawURLEncoding.DecodeString(cookie.Value); err != nil || json.Unmarshal(data, &own) != nil {
		return nil
	}
	return own
}

// remember keeps as many of the latest greetings as fit.
func remember(w http.ResponseWriter, own []Greeting) {
	for ; len(own) > 0; own = own[1:] {
		data, err := json.Marshal(own)
		if value := base64.RawURLEncoding.EncodeToString(data); err == nil && len(value) <= cookieBytes {
			http.SetCookie(w, &http.Cookie{Name: cookieName, Value: value, Path: "/", MaxAge: cookieSeconds, HttpOnly: true, SameSite: http.SameSiteLaxMode})
			return
		}
	}
}
