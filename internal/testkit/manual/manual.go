// Package manual reads the docs, so that tests can run their very commands.
package manual

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

var codeBlock = regexp.MustCompile("(?s)```[a-z]+\n(.*?)```")

// Pages returns the text of every page of the repository at root, by its path.
func Pages(t testing.TB, root string) map[string]string {
	t.Helper()
	pages := map[string]string{}
	for _, pattern := range []string{"*.md", "docs/*.md", "docs/*/*.md"} {
		paths, err := filepath.Glob(filepath.Join(root, pattern))
		if len(paths) == 0 {
			t.Fatalf("%s has no %s: %v", root, pattern, err)
		}
		for _, path := range paths {
			pages[path] = read(t, path)
		}
	}
	return pages
}

func read(t testing.TB, path string) string {
	t.Helper()
	page, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return strings.ReplaceAll(string(page), "\r\n", "\n")
}

// Section returns what lies between a page's heading and the next one below the top level.
func Section(t testing.TB, path, heading string) string {
	t.Helper()
	_, section, found := strings.Cut(read(t, path), "# "+heading+"\n")
	if !found {
		t.Fatalf("%s has no section %q", path, heading)
	}
	section, _, _ = strings.Cut(section, "\n##")
	return section
}

// Code returns a section's blocks of code, of which there must be some.
func Code(t testing.TB, path, heading string) (blocks []string) {
	t.Helper()
	for _, match := range codeBlock.FindAllStringSubmatch(Section(t, path, heading), -1) {
		blocks = append(blocks, match[1])
	}
	if len(blocks) == 0 {
		t.Fatalf("the section %q of %s has no code", heading, path)
	}
	return blocks
}
