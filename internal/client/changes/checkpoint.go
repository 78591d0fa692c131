package changes

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"time"

	"github.com/kindred-db/kindred/internal/base/atomicfile"
	"github.com/kindred-db/kindred/internal/model/feed"
)

// saveEvery spares the disk a sync for each line. A crash repeats about that much.
const saveEvery = 250 * time.Millisecond

// Checkpoint keeps a position in a file. A nil one keeps nothing.
type Checkpoint struct {
	path           string
	reached, saved string
	savedAt        time.Time
}

// OpenCheckpoint also returns the position in the file, or "" if there is no file yet or it is blank.
func OpenCheckpoint(path string) (_ *Checkpoint, position string, err error) {
	const limit = 64 << 10
	f, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return &Checkpoint{path: path}, "", nil
	}
	if err != nil {
		return nil, "", err
	}
	defer f.Close()
	text, err := io.ReadAll(io.LimitReader(f, limit))
	if err != nil {
		return nil, "", err
	}
	if position = strings.TrimSpace(strings.TrimPrefix(string(text), "\ufeff")); position != "" {
		if _, err := feed.ParsePosition(position); err != nil {
			return nil, "", fmt.Errorf("%s does not hold a change feed's position; name another file", path)
		}
	}
	return &Checkpoint{path: path, reached: position, saved: position}, position, nil
}

// Reach notes that everything up to a position has been dealt with. The first is saved at once.
func (c *Checkpoint) Reach(position string) error {
	if c == nil {
		return nil
	}
	c.reached = position
	if time.Since(c.savedAt) < saveEvery {
		return nil
	}
	return c.Save()
}

// Save makes the position last reached durable.
func (c *Checkpoint) Save() error {
	if c == nil || c.reached == c.saved {
		return nil
	}
	c.saved, c.savedAt = c.reached, time.Now()
	if err := atomicfile.Replace(c.path, []byte(c.reached+"\n"), 0o600); err != nil {
		return fmt.Errorf("save the checkpoint %s: %w", c.path, err)
	}
	return nil
}
