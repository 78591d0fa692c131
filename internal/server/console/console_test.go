package console

import (
	"io/fs"
	"net/http"
	"net/http/httptest"
	"path"
	"regexp"
	"testing"
)

func get(name string) (*httptest.ResponseRecorder, error) {
	w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/console", nil)
	r.SetPathValue("file", name)
	return w, serve(w, r)
}

// The pages themselves are tested in a browser, by scripts/console-test.
func TestEveryFileIsServedUnderThePolicyAndNeedsOnlyTheOthers(t *testing.T) {
	names, _ := fs.Glob(files, "static/*")
	reference := regexp.MustCompile(`(?:from '\./|"/console/)([\w.]+)`)
	for _, name := range append(names, "") {
		_, name = path.Split(name)
		w, err := get(name)
		if err != nil || w.Header().Get("Content-Type") == "" || w.Header().Get("Content-Security-Policy") != policy {
			t.Fatalf("%q: %v, %v", name, w.Header(), err)
		}
		for _, match := range reference.FindAllStringSubmatch(w.Body.String(), -1) {
			if _, err := get(match[1]); err != nil {
				t.Errorf("%q needs %s: %v", name, match[1], err)
			}
		}
	}
	for _, name := range []string{"../console.go", "absent.js", "."} {
		if _, err := get(name); err == nil {
			t.Errorf("%q was served", name)
		}
	}
}
