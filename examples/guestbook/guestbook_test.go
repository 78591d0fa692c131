package main

import (
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/kindred-db/kindred/kindredtest"
)

func visitor() *http.Client {
	jar, _ := cookiejar.New(nil)
	return &http.Client{Jar: jar}
}

// browse gets a page, after posting a text if there is one.
func browse(t *testing.T, c *http.Client, address, text string) (status int, page string) {
	t.Helper()
	get := c.Get
	if text != "" {
		get = func(address string) (*http.Response, error) { return c.PostForm(address, url.Values{"text": {text}}) }
	}
	resp, err := get(address)
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if err != nil {
		t.Fatal(err)
	}
	return resp.StatusCode, string(body)
}

func TestWhatEachDesignShowsFromAStaleReplica(t *testing.T) {
	cluster := kindredtest.New(t)
	fresh, stale := httptest.NewServer(newHandler(cluster.Client, time.Minute)), httptest.NewServer(newHandler(cluster.ClientOf(2), time.Minute))
	defer fresh.Close()
	defer stale.Close()
	cluster.Partition(2)

	const text, shown = "<b>hi</b>", "&lt;b&gt;hi&lt;/b&gt;"
	author := visitor()
	for _, d := range designs {
		if _, page := browse(t, author, fresh.URL+"/"+d.Name, text); strings.Count(page, shown) != 1 {
			t.Errorf("%s does not show the greeting once, as text:\n%s", d.Name, page)
		}
	}
	for _, c := range []struct {
		who    *http.Client
		design string
		want   int
	}{{author, "roots", 0}, {author, "merged", 1}, {visitor(), "merged", 0}} {
		if status, page := browse(t, c.who, stale.URL+"/"+c.design, ""); status != http.StatusOK || strings.Count(page, shown) != c.want {
			t.Errorf("%s on the stale replica: status %d, want %d greetings in:\n%s", c.design, status, c.want, page)
		}
	}
	cluster.Heal()
	if _, page := browse(t, visitor(), stale.URL+"/group", ""); !strings.Contains(page, shown) {
		t.Errorf("the ancestor query missed the greeting:\n%s", page)
	}
	if status, _ := browse(t, author, fresh.URL+"/roots", strings.Repeat("x", maxCharacters+1)); status != http.StatusBadRequest {
		t.Errorf("a long greeting got status %d", status)
	}
}

func TestTheCookieKeepsTheLatestThatFit(t *testing.T) {
	var own []Greeting
	for _, letter := range "<>&<>&" {
		own = append(own, Greeting{Key: bookKey("b"), Text: strings.Repeat(string(letter), maxCharacters)})
	}
	w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/", nil)
	remember(w, own)
	r.Header.Set("Cookie", strings.Split(w.Header().Get("Set-Cookie"), ";")[0])
	if kept := ownGreetings(r); len(kept) == 0 || len(kept) == len(own) || kept[len(kept)-1].Text != own[len(own)-1].Text || !kept[0].same(own[0]) {
		t.Errorf("the cookie kept %v", kept)
	}
}

func TestMeasuredAuthorsSeeTheirOwnGreetings(t *testing.T) {
	for _, trial := range trials(kindredtest.New(t, kindredtest.Lag(2*time.Millisecond)).Client)[1:] {
		for duration, written := 50*time.Millisecond, 0; written == 0; duration *= 2 {
			f, err := trial.Run(t.Context(), duration)
			written = f.Written
			if err != nil || f.Seen != f.Written {
				t.Fatalf("%+v, %v", f, err)
			}
		}
	}
}
