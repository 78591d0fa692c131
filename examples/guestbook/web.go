package main

import (
	"cmp"
	"context"
	"crypto/rand"
	_ "embed"
	"fmt"
	"html/template"
	"log"
	"net/http"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"cloud.google.com/go/datastore"

	"github.com/kindred-db/kindred/examples/internal/harness"
)

const (
	maxCharacters = 280
	// patience bounds a visitor's wait, which the client would let run to a minute.
	// It allows for the three seconds that a commit may queue at its group's ceiling.
	patience = 5 * time.Second
)

//go:embed page.html
var pageSource string

var pageTemplate = template.Must(template.New("page").Parse(pageSource))

// newHandler serves each design at its name, with a book of that name.
func newHandler(client *datastore.Client, patience time.Duration) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /{$}", http.RedirectHandler("/"+designs[0].Name, http.StatusFound))
	for _, d := range designs {
		b := book{d, client, patience}
		mux.HandleFunc("GET /"+d.Name, b.show)
		mux.HandleFunc("POST /"+d.Name, b.post)
	}
	return http.NewCrossOriginProtection().Handler(mux)
}

type book struct {
	design
	client   *datastore.Client
	patience time.Duration
}

// page is what the template shows.
type page struct {
	Designs       []design
	Current       design
	MaxCharacters int
	// Ticket tells one filling of the form from another. A form that is sent again has the same one.
	Ticket, Text string
	// Problem, if set, is shown in place of the greetings.
	Problem   string
	Greetings []Greeting
}

func (b book) show(w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithTimeout(r.Context(), b.patience)
	defer cancel()
	greetings, err := b.newest(ctx, b.client, b.Name, ownGreetings(r))
	if err != nil {
		log.Print(err)
		b.render(w, http.StatusServiceUnavailable, page{Problem: "The greetings cannot be read just now."})
		return
	}
	b.render(w, http.StatusOK, page{Greetings: greetings})
}

func (b book) post(w http.ResponseWriter, r *http.Request) {
	ticket, text := cmp.Or(r.PostFormValue("ticket"), rand.Text()), strings.TrimSpace(r.PostFormValue("text"))
	giveBack := func(status int, problem string) {
		b.render(w, status, page{Ticket: ticket, Text: strings.ToValidUTF8(text, ""), Problem: problem})
	}
	if text == "" || !utf8.ValidString(text) || utf8.RuneCountInString(text) > maxCharacters {
		giveBack(http.StatusBadRequest, fmt.Sprintf("A greeting is 1 to %d characters of text.", maxCharacters))
		return
	}
	ctx, cancel := context.WithTimeout(r.Context(), b.patience)
	defer cancel()
	switch g, err := b.sign(ctx, b.client, b.Name, ticket, text); {
	case harness.Contended(err):
		giveBack(http.StatusTooManyRequests, "Too many people are signing this book. Sign again in a moment.")
	case err != nil:
		log.Print(err)
		giveBack(http.StatusServiceUnavailable, "Your greeting may or may not have been stored. Sign again: it will appear only once.")
	default:
		if b.merges {
			remember(w, append(slices.DeleteFunc(ownGreetings(r), g.same), g))
		}
		http.Redirect(w, r, "/"+b.Name, http.StatusSeeOther)
	}
}

func (b book) render(w http.ResponseWriter, status int, p page) {
	p.Designs, p.Current, p.MaxCharacters, p.Ticket = designs, b.design, maxCharacters, cmp.Or(p.Ticket, rand.Text())
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.Header().Set("Cache-Control", "no-store") // No two visitors may share a ticket.
	w.WriteHeader(status)
	if err := pageTemplate.Execute(w, p); err != nil {
		log.Print(err)
	}
}
