package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"
)

var errNotConfirmed = errors.New("nothing was changed")

// confirm asks at the terminal for a word or a number to be typed back. A script must give --yes.
func confirm(cmd *cobra.Command, warning, answer string) error {
	if !term.IsTerminal(int(os.Stdin.Fd())) {
		return usagef("%s Give --yes to go ahead", warning)
	}
	if _, err := fmt.Fprintf(cmd.ErrOrStderr(), "%s Type %s to go ahead: ", warning, answer); err != nil {
		return err
	}
	return readStream(cmd, standardStream, func(_ string, in io.Reader) error {
		if typed, _ := bufio.NewReader(in).ReadString('\n'); strings.TrimSpace(typed) != answer {
			return errNotConfirmed
		}
		return nil
	})
}
