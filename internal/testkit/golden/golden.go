// Package golden holds types to the JSON that earlier versions stored.
package golden

import (
	"encoding/json"
	"fmt"
	"testing"
)

// JSON checks that a T reads the text, and writes every value in it back under the same name. It may write more.
func JSON[T any](t *testing.T, text string) {
	t.Helper()
	var value T
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		t.Fatal(err)
	}
	written, err := json.Marshal(&value)
	if err != nil {
		t.Fatal(err)
	}
	got := leaves(string(written))
	for path, want := range leaves(text) {
		if got[path] != want {
			t.Errorf("%T%s was stored as %s, and is now %q", value, path, want, got[path])
		}
	}
}

// leaves returns each scalar in a document, by its path.
func leaves(text string) map[string]string {
	found := map[string]string{}
	var walk func(path string, value json.RawMessage)
	walk = func(path string, value json.RawMessage) {
		var fields map[string]json.RawMessage
		var elements []json.RawMessage
		if json.Unmarshal(value, &fields) != nil && json.Unmarshal(value, &elements) != nil {
			found[path] = string(value)
		}
		for name, field := range fields {
			walk(path+"."+name, field)
		}
		for i, element := range elements {
			walk(fmt.Sprintf("%s[%d]", path, i), element)
		}
	}
	walk("", json.RawMessage(text))
	return found
}
