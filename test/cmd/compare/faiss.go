package main

import (
	"bytes"
	"context"
	_ "embed"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
)

//go:embed faiss.py
var faissScript string

// faissSearcher times a flat index inside Python, with no server and no storage: the limit for a scan of float32s.
func faissSearcher(dir string) searcher {
	return func(ctx context.Context, data vectorData, searches []search) (results []found, _ error) {
		path := filepath.Join(dir, "vectors.f32")
		elements, err := binary.Append(nil, binary.NativeEndian, slices.Concat(data.vectors...))
		if err != nil {
			return nil, err
		}
		if err := os.WriteFile(path, elements, 0o600); err != nil {
			return nil, err
		}
		input, err := json.Marshal(searches)
		if err != nil {
			return nil, err
		}
		python := exec.CommandContext(ctx, "python", "-P", "-c", faissScript, path, fmt.Sprint(categories), fmt.Sprint(neighbours))
		python.Stdin, python.Stderr = bytes.NewReader(input), os.Stderr
		output, err := python.Output()
		if err != nil {
			return nil, fmt.Errorf("python with faiss, which docs/benchmark.md says how to install: %w", err)
		}
		err = json.Unmarshal(output, &results)
		return results, err
	}
}
