package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"strings"

	"github.com/peterh/liner"
	"golang.org/x/term"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

type statementRunner func(ctx context.Context, statement string) error

// shell runs one statement to a line: from a person, with editing and history, or else from a script.
func shell(ctx context.Context, in io.Reader, notes io.Writer, prompt string, run statementRunner) error {
	if in == os.Stdin && term.IsTerminal(int(os.Stdin.Fd())) && term.IsTerminal(int(os.Stdout.Fd())) {
		return converse(ctx, notes, prompt, run)
	}
	const longestLine = 2 << 20
	lines := bufio.NewScanner(transform.NewReader(in, unicode.BOMOverride(transform.Nop)))
	lines.Buffer(nil, longestLine)
	for number := 1; lines.Scan(); number++ {
		if statement := statementOf(lines.Text()); statement != "" {
			if err := run(ctx, statement); err != nil {
				return fmt.Errorf("standard input:%d: %w", number, err)
			}
		}
	}
	return lines.Err()
}

func statementOf(line string) string { return strings.TrimSuffix(strings.TrimSpace(line), ";") }

func converse(ctx context.Context, notes io.Writer, prompt string, run statementRunner) error {
	editor := liner.NewLiner()
	defer editor.Close()
	editor.SetMultiLineMode(true)
	history, err := openHistory()
	if err == nil {
		defer history.Close()
		_, err = editor.ReadHistory(history)
	}
	if err != nil {
		fmt.Fprintln(notes, "History is not available:", err)
	}
	// Ctrl-C ends a statement, not the shell. Every other signal does what it would to any program.
	signal.Reset()
	for {
		line, err := editor.Prompt(prompt)
		switch statement := statementOf(line); {
		case errors.Is(err, io.EOF), statement == "exit", statement == "quit":
			fmt.Fprintln(notes)
			return nil
		case err != nil:
			return err
		case statement != "":
			if editor.AppendHistory(line); history != nil {
				fmt.Fprintln(history, line)
			}
			running, stop := signal.NotifyContext(context.WithoutCancel(ctx), os.Interrupt)
			if err := run(running, statement); err != nil {
				fmt.Fprintln(notes, "Error:", err)
			}
			stop()
		}
	}
}

// openHistory opens a file that only its owner can read, since queries hold data.
func openHistory() (*os.File, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return nil, err
	}
	dir := filepath.Join(cache, "kindred")
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	return os.OpenFile(filepath.Join(dir, "history"), os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o600)
}
