package main

import (
	"errors"
	"regexp"
	"strings"

	"github.com/spf13/cobra"
)

// Cobra tells which rule was broken, and by which flags, only in its message.
var (
	flagsClash   = regexp.MustCompile(`none of the others can be; \[(.+)\] were all set$`)
	flagsApart   = regexp.MustCompile(`\[(.+)\] are set they must all be set; missing \[(.+)\]$`)
	flagsLacking = regexp.MustCompile(`^at least one of the flags in the group \[(.+)\] is required$`)
)

// checkFlagGroups refuses, in plain words, flags that exclude or need each other.
func checkFlagGroups(cmd *cobra.Command) error {
	err := cmd.ValidateFlagGroups()
	if err == nil {
		return nil
	}
	list := func(names, word string) string { return "--" + strings.ReplaceAll(names, " ", " "+word+" --") }
	if m := flagsClash.FindStringSubmatch(err.Error()); m != nil {
		return errors.New(list(m[1], "and") + " cannot be used together; give only one")
	}
	if m := flagsApart.FindStringSubmatch(err.Error()); m != nil {
		return errors.New(list(m[1], "and") + " go together; give " + list(m[2], "and") + " too")
	}
	if m := flagsLacking.FindStringSubmatch(err.Error()); m != nil {
		return errors.New("give " + list(m[1], "or"))
	}
	return err
}
