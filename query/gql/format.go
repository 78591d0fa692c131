package gql

import (
	"strconv"
	"strings"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"
)

// FormatKey writes key as a KEY literal, naming only the parts of its partition
// that differ from partition. ParseKey with the same partition reads a complete
// key back. An incomplete element is shown as its kind alone.
func FormatKey(key *pb.Key, partition *pb.PartitionId) string {
	var args []string
	scope := func(function, own, usual string) {
		if own != usual {
			args = append(args, function+"("+QuoteString(own)+")")
		}
	}
	own := key.GetPartitionId()
	if own.GetProjectId() != "" {
		scope("PROJECT", own.GetProjectId(), partition.GetProjectId())
	}
	scope("DATABASE", own.GetDatabaseId(), partition.GetDatabaseId())
	scope("NAMESPACE", own.GetNamespaceId(), partition.GetNamespaceId())
	for _, element := range key.GetPath() {
		args = append(args, QuoteName(element.GetKind()))
		switch id := element.GetIdType().(type) {
		case *pb.Key_PathElement_Id:
			args = append(args, strconv.FormatInt(id.Id, 10))
		case *pb.Key_PathElement_Name:
			args = append(args, QuoteString(id.Name))
		}
	}
	return "KEY(" + strings.Join(args, ", ") + ")"
}

// QuoteName writes a kind, property or alias, in backquotes if it needs them.
func QuoteName(name string) string {
	if name != "" && leadingWord(name) == name {
		if t, err := scanToken(name); err == nil && t.kind == tokenName {
			return name
		}
	}
	return quote(name, "`")
}

// QuoteString writes a string literal.
func QuoteString(s string) string { return quote(s, "'") }

var escaper = strings.NewReplacer(`\`, `\\`, "\x00", `\0`, "\b", `\b`, "\n", `\n`, "\r", `\r`, "\t", `\t`, "\x1a", `\Z`)

func quote(s, mark string) string {
	return mark + strings.ReplaceAll(escaper.Replace(s), mark, mark+mark) + mark
}
