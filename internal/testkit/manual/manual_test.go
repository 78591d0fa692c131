package manual

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

const root = "../../.."

// captures returns what the pattern's one group takes, in each of its matches.
func captures(pattern, text string) (all []string) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		all = append(all, match[1])
	}
	return all
}

// anchors names a page's headings as GitHub does.
func anchors(page string) []string {
	punctuation := regexp.MustCompile(`[^\w -]`)
	headings := captures(`(?m)^#+ (.*)$`, codeBlock.ReplaceAllString(page, ""))
	for i, heading := range headings {
		headings[i] = strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(heading), ""), " ", "-")
	}
	return headings
}

func TestEveryLinkLeadsSomewhere(t *testing.T) {
	pages := Pages(t, root)
	for path, page := range pages {
		for _, link := range captures(`\]\(([^):]+)\)`, codeBlock.ReplaceAllString(page, "")) {
			file, anchor, _ := strings.Cut(link, "#")
			target := path
			if file != "" {
				target = filepath.Join(filepath.Dir(path), file)
			}
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s links to %s, which does not exist", path, link)
			} else if anchor != "" && !slices.Contains(anchors(pages[target]), anchor) {
				t.Errorf("%s links to %s, which is no heading", path, link)
			}
		}
	}
}

func TestEveryPathThatIsNamedExists(t *testing.T) {
	const named = "(?:`|\\./| )((?:cmd|deploy|examples|internal|kindredtest|placement|query|raftgroup|replica|scripts|test|txn)/[\\w./-]*\\w)[` \n]"
	for path, page := range Pages(t, root) {
		for _, name := range captures(named, page) {
			if _, err := os.Stat(filepath.Join(root, name)); err != nil && !strings.Contains(name, "NAME") {
				t.Errorf("%s names %s, which does not exist", path, name)
			}
		}
	}
}

// The essays say which tests guard each rule.
func TestEveryTestThatIsNamedExists(t *testing.T) {
	var tests []string
	err := filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && entry.Name() == "node_modules" {
			return fs.SkipDir
		}
		if strings.HasSuffix(path, "_test.go") {
			tests = append(tests, captures(`(?m)^func (Test\w+)\(`, read(t, path))...)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	for path, page := range Pages(t, root) {
		for _, name := range captures("`(Test[A-Z]\\w+)`", page) {
			if !slices.Contains(tests, name) {
				t.Errorf("%s names %s, which does not exist", path, name)
			}
		}
	}
}
