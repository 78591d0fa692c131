package main

import (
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
)

// atTerminal reports whether a person types the input and reads the output.
func atTerminal(in io.Reader) bool {
	return in == os.Stdin && term.IsTerminal(int(os.Stdin.Fd())) && term.IsTerminal(int(os.Stdout.Fd()))
}

func statementOf(line string) string { return strings.TrimSuffix(strings.TrimSpace(line), ";") }

// shell runs one statement to a line, with editing and history.
func shell(ctx context.Context, notes io.Writer, prompt string, run func(context.Context, string) error) error {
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
			editor.AppendHistory(line)
			if history != nil {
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
