package main

import (
	_ "embed"
	"html/template"
	"log"
	"net/http"
	"strings"
	"unicode/utf8"

	"cloud.google.com/go/datastore"

	"github.com/kindred-db/kindred/examples/internal/harness"
)

const maxCharacters = 280

//go:embed page.html
var pageSource string

var pageTemplate = template.Must(template.New("page").Parse(pageSource))

// newHandler serves each design at its name, with a book of that name.
func newHandler(client *datastore.Client) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /{$}", http.RedirectHandler("/"+designs[0].Name, http.StatusFound))
	for _, d := range designs {
		b := book{d, client}
		mux.HandleFunc("GET /"+d.Name, b.show)
		mux.HandleFunc("POST /"+d.Name, b.post)
	}
	return http.NewCrossOriginProtection().Handler(mux)
}

type book struct {
	design
	client *datastore.Client
}

func (b book) show(w http.ResponseWriter, r *http.Request) {
	greetings, err := b.newest(r.Context(), b.client, b.Name, ownGreetings(r))
	if err != nil {
		fail(w, err)
		return
	}
	if err := pageTemplate.Execute(w, struct {
		Designs       []design
		Current       design
		Greetings     []Greeting
		MaxCharacters int
	}{designs, b.design, greetings, maxCharacters}); err != nil {
		log.Print(err)
	}
}

func (b book) post(w http.ResponseWriter, r *http.Request) {
	text := strings.TrimSpace(r.PostFormValue("text"))
	if text == "" || !utf8.ValidString(text) || utf8.RuneCountInString(text) > maxCharacters {
		http.Error(w, "A greeting is a short line of text.", http.StatusBadRequest)
		return
	}
	g, err := b.sign(r.Context(), b.client, b.Name, text)
	if err != nil {
		fail(w, err)
		return
	}
	if b.merges {
		remember(w, append(ownGreetings(r), g))
	}
	http.Redirect(w, r, "/"+b.Name, http.StatusSeeOther)
}

func fail(w http.ResponseWriter, err error) {
	if harness.Contended(err) {
		http.Error(w, "Too many people are signing this book. Try again.", http.StatusTooManyRequests)
		return
	}
	log.Print(err)
	http.Error(w, "The datastore is not available.", http.StatusServiceUnavailable)
}
