package main

import (
	"net/http"
	"net/http/httptest"
	"net/url"
	"regexp"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/kindred-db/kindred/kindredtest"
)

func get(h http.Handler, path string) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	h.ServeHTTP(w, httptest.NewRequest(http.MethodGet, path, nil))
	return w
}

// submit sends the form of a page, as a browser would.
func submit(t *testing.T, h http.Handler, path string, from *httptest.ResponseRecorder, text string) *httptest.ResponseRecorder {
	t.Helper()
	ticket := regexp.MustCompile(`name="ticket" value="(\w+)"`).FindStringSubmatch(from.Body.String())
	if ticket == nil {
		t.Fatalf("no form in:\n%s", from.Body)
	}
	form := url.Values{"ticket": {ticket[1]}, "text": {text}}
	w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, path, strings.NewReader(form.Encode()))
	r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	h.ServeHTTP(w, r)
	return w
}

func expect(t *testing.T, w *httptest.ResponseRecorder, status int, text string, times int) {
	t.Helper()
	if w.Code != status || strings.Count(w.Body.String(), text) != times {
		t.Errorf("got status %d, want %d and %q %d times in:\n%s", w.Code, status, text, times, w.Body)
	}
}

func TestAFormThatIsSentTwiceSignsOnce(t *testing.T) {
	h := newHandler(kindredtest.New(t).Client, time.Minute)
	for _, d := range designs {
		path := "/" + d.Name
		form := get(h, path)
		for _, text := range []string{"Ahoy", "Ahoy", "Farewell"} {
			expect(t, submit(t, h, path, form, text), http.StatusSeeOther, "alert", 0)
		}
		expect(t, get(h, path), http.StatusOK, "Ahoy", 1)
		expect(t, get(h, path), http.StatusOK, "Farewell", 1)
		submit(t, h, path, get(h, path), "Ahoy")
		expect(t, get(h, path), http.StatusOK, "Ahoy", 2)
	}
}

func TestAFailureGivesTheFormBackToBeSentAgain(t *testing.T) {
	cluster := kindredtest.New(t)
	h := newHandler(cluster.Client, time.Minute)
	const path, text, kept = "/group", `"Ahoy"`, `value="&#34;Ahoy&#34;"`

	cluster.FailCommits(1, codes.Aborted)
	refused := submit(t, h, path, get(h, path), text)
	expect(t, refused, http.StatusTooManyRequests, kept, 1)

	cluster.LoseReplies(1, codes.Unknown)
	unknown := submit(t, h, path, refused, text)
	expect(t, unknown, http.StatusServiceUnavailable, kept, 1)
	expect(t, unknown, http.StatusServiceUnavailable, "may or may not", 1)

	expect(t, submit(t, h, path, unknown, text), http.StatusSeeOther, "alert", 0)
	expect(t, get(h, path), http.StatusOK, "Ahoy", 1)
}

func TestAVisitorIsAnsweredWhileTheDatastoreIsAway(t *testing.T) {
	cluster := kindredtest.New(t)
	h := newHandler(cluster.ClientOf(2), 20*time.Millisecond)
	cluster.Stop(2)
	form := get(h, "/roots")
	expect(t, form, http.StatusServiceUnavailable, "cannot be read", 1)
	expect(t, submit(t, h, "/roots", form, "Ahoy"), http.StatusServiceUnavailable, `value="Ahoy"`, 1)
}

func TestTimesAreShownInOneZone(t *testing.T) {
	noon := time.Date(2024, time.May, 31, 12, 0, 0, 0, time.UTC)
	w := httptest.NewRecorder()
	book{}.render(w, http.StatusOK, page{Greetings: []Greeting{{Date: noon}, {Date: noon.In(time.FixedZone("", 3600))}}})
	expect(t, w, http.StatusOK, "31 May 12:00:00 UTC", 2)
}
