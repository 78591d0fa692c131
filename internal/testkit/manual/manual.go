// Package manual reads the docs, so that tests can run their very commands.
package manual

import (
	"os"
	"regexp"
	"strings"
	"testing"
)

var codeBlock = regexp.MustCompile("(?s)```[a-z]+\n(.*?)```")

// Section returns what lies between a page's heading and the next one below the top level.
func Section(t testing.TB, path, heading string) string {
	t.Helper()
	page, err := os.ReadFile(path)
	_, section, found := strings.Cut(strings.ReplaceAll(string(page), "\r\n", "\n"), "# "+heading+"\n")
	if !found {
		t.Fatalf("%s has no section %q: %v", path, heading, err)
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
