package history

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"golang.org/x/text/encoding/unicode"
)

// header is a saved history's first line. The count shows up a file that was cut short.
type header struct {
	*History
	OpCount int `json:"ops"`
}

// Save writes the history as JSON Lines: one line about the run, then one for each operation.
func (h *History) Save(w io.Writer) error {
	buffered := bufio.NewWriter(w)
	lines := json.NewEncoder(buffered)
	if err := lines.Encode(header{h, len(h.Ops)}); err != nil {
		return err
	}
	for i := range h.Ops {
		if err := lines.Encode(&h.Ops[i]); err != nil {
			return err
		}
	}
	return buffered.Flush()
}

// Load reads what Save wrote.
func Load(r io.Reader) (*History, error) {
	lines := json.NewDecoder(unicode.UTF8BOM.NewDecoder().Reader(r))
	lines.DisallowUnknownFields()
	h := header{History: &History{}}
	if err := lines.Decode(&h); err != nil {
		return nil, fmt.Errorf("the first line does not describe a run: %w", err)
	}
	for {
		var op Op
		err := lines.Decode(&op)
		if errors.Is(err, io.EOF) {
			break
		}
		if err == nil {
			err = op.validate()
		}
		if err != nil {
			return nil, fmt.Errorf("operation %d: %w", len(h.Ops)+1, err)
		}
		h.Ops = append(h.Ops, op)
	}
	if len(h.Ops) != h.OpCount {
		return nil, fmt.Errorf("found %d operations, but the first line promises %d", len(h.Ops), h.OpCount)
	}
	return h.History, nil
}

func (op Op) validate() error {
	switch {
	case op.Outcome != OK && op.Outcome != Failed && op.Outcome != Unknown:
		return fmt.Errorf("outcome %q is not ok, failed or unknown", op.Outcome)
	case op.Invoke < 0 || op.Complete < op.Invoke:
		return fmt.Errorf("it cannot run from %v to %v", op.Invoke, op.Complete)
	}
	return nil
}
