package gql_test

import (
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"cloud.google.com/go/datastore"
	pb "cloud.google.com/go/datastore/apiv1/datastorepb"
	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/testing/protocmp"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/query/gql"
)

var home = &pb.PartitionId{ProjectId: "p", NamespaceId: "ns"}

const inHome = `partition_id{project_id:"p" namespace_id:"ns"} `

// reference is App Engine's encoding of the key Task 7 in the application s~shop.
var reference = base64.RawURLEncoding.EncodeToString([]byte("\x6a\x06s~shop\x72\x0a\x0b\x12\x04Task\x18\x07\x0c"))

func fromText[M proto.Message](t testing.TB, m M, text string) M {
	t.Helper()
	if err := prototext.Unmarshal([]byte(text), m); err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	return m
}

func request(t testing.TB, text string) *pb.GqlQuery {
	q := fromText(t, &pb.GqlQuery{}, `allow_literals:true
		named_bindings{key:"n" value{value{integer_value:5}}}
		named_bindings{key:"s" value{value{string_value:"x"}}}
		named_bindings{key:"list" value{value{array_value{values{integer_value:1}}}}}
		named_bindings{key:"c" value{cursor:"C"}}`)
	q.QueryString = text
	return q
}

func filter(property, op, value string) string {
	return fmt.Sprintf(`{property_filter{property{name:%q} op:%s value{%s}}}`, property, op, value)
}

func join(op string, filters ...string) string {
	return "{composite_filter{op:" + op + " filters" + strings.Join(filters, " filters") + "}}"
}

var (
	a1 = filter("a", "EQUAL", "integer_value:1")
	b2 = filter("b", "EQUAL", "integer_value:2")
	c3 = filter("c", "EQUAL", "integer_value:3")

	oneTwo   = "array_value{values{integer_value:1} values{integer_value:2}}"
	ancestor = filter("__key__", "HAS_ANCESTOR", "key_value{"+inHome+`path{kind:"L" id:1}}`)
)

var queries = map[string]string{
	"SELECT *":                             "",
	"\ufeffselect *\r\n\tfrom Task ;":      `kind{name:"Task"}`,
	"SELECT __key__ FROM `a``b\\n`":        "projection{property{name:'__key__'}} kind{name:'a`b\\n'}",
	`SELECT "a b" FROM "Order"`:            `projection{property{name:"a b"}} kind{name:"Order"}`,
	"SELECT key, first, é$ FROM blob":      `projection:[{property{name:"key"}},{property{name:"first"}},{property{name:"é$"}}] kind{name:"blob"}`,
	"SELECT T.a, T, `T.b`, a.count FROM T": `projection:[{property{name:"a"}},{property{name:"T"}},{property{name:"T.b"}},{property{name:"a.count"}}] kind{name:"T"}`,
	"SELECT DISTINCT T.a FROM T":           `projection{property{name:"a"}} distinct_on{name:"a"} kind{name:"T"}`,
	"SELECT DISTINCT ON (a) a, b":          `projection:[{property{name:"a"}},{property{name:"b"}}] distinct_on{name:"a"}`,
	"SELECT DISTINCT ON (a, b) *":          `distinct_on:[{name:"a"},{name:"b"}]`,
	"SELECT * ORDER BY a, b DESC, c ASC HINT ORDER_FIRST": `order:[{property{name:"a"} direction:ASCENDING},
		{property{name:"b"} direction:DESCENDING},{property{name:"c"} direction:ASCENDING}]`,

	"SELECT * LIMIT 0":            "limit{}",
	"SELECT * LIMIT @n OFFSET 2":  "limit{value:5} offset:2",
	"SELECT * LIMIT 2, 3":         "limit{value:3} offset:2",
	"SELECT * LIMIT @c OFFSET @c": `end_cursor:"C" start_cursor:"C"`,
	"SELECT * LIMIT FIRST(@c, 3)": `end_cursor:"C" limit{value:3}`,
	"SELECT * LIMIT FIRST(3, :c)": `end_cursor:"C" limit{value:3}`,
	"SELECT * OFFSET @c + 17":     `start_cursor:"C" offset:17`,

	"SELECT * WHERE a=1 OR b=2 AND c=3":                 "filter" + join("OR", a1, join("AND", b2, c3)),
	"SELECT * WHERE ((a=1 OR b=2)) AND c=3":             "filter" + join("AND", join("OR", a1, b2), c3),
	"SELECT * WHERE a CONTAINS 1 AND 2 IN b AND 3 = c":  "filter" + join("AND", a1, b2, c3),
	"SELECT * WHERE a IS NULL":                          "filter" + filter("a", "EQUAL", "null_value:NULL_VALUE"),
	"SELECT * WHERE a IN (1, 2)":                        "filter" + filter("a", "IN", oneTwo),
	"SELECT * WHERE a NOT IN ARRAY(1, 2)":               "filter" + filter("a", "NOT_IN", oneTwo),
	"SELECT * WHERE a IN :list":                         "filter" + filter("a", "IN", "array_value{values{integer_value:1}}"),
	`SELECT * WHERE "a" = 1`:                            "filter" + a1,
	`SELECT * WHERE "a" NOT IN (1, 2)`:                  "filter" + filter("a", "NOT_IN", oneTwo),
	`SELECT * WHERE "a".b = 1`:                          "filter" + filter("a.b", "EQUAL", "integer_value:1"),
	`SELECT * WHERE "__key__" HAS ANCESTOR KEY(L, 1)`:   "filter" + ancestor,
	`SELECT * WHERE "x" = a`:                            "filter" + filter("a", "EQUAL", `string_value:"x"`),
	"SELECT * WHERE ANCESTOR IS KEY('L', 1)":            "filter" + ancestor,
	"SELECT * WHERE __key__ HAS ANCESTOR KEY(L, 1)":     "filter" + ancestor,
	"SELECT * WHERE KEY('L', 1) HAS DESCENDANT __key__": "filter" + ancestor,
}

func checkQuery(t *testing.T, text, want string) {
	t.Helper()
	got, err := gql.Parse(request(t, text), home)
	if err != nil {
		t.Errorf("%s: %v", text, err)
	} else if diff := cmp.Diff(gql.Statement{Query: fromText(t, &pb.Query{}, want)}, got, protocmp.Transform()); diff != "" {
		t.Errorf("%s (-want +got):\n%s", text, diff)
	}
}

func TestQueries(t *testing.T) {
	for text, want := range queries {
		checkQuery(t, text, want)
	}
}

func TestComparisonsReadBothWays(t *testing.T) {
	for _, c := range []struct{ symbol, mirror, op string }{
		{"=", "=", "EQUAL"}, {"!=", "!=", "NOT_EQUAL"}, {"<", ">", "LESS_THAN"}, {">", "<", "GREATER_THAN"},
		{"<=", ">=", "LESS_THAN_OR_EQUAL"}, {">=", "<=", "GREATER_THAN_OR_EQUAL"},
	} {
		want := "filter" + filter("a", c.op, "integer_value:7")
		checkQuery(t, "SELECT * WHERE a"+c.symbol+"7", want)
		checkQuery(t, "SELECT * WHERE 7"+c.mirror+"a", want)
	}
}

var values = map[string]string{
	"-9223372036854775808":     "integer_value:-9223372036854775808",
	"+010":                     "integer_value:10",
	"-3.":                      "double_value:-3",
	"+.1":                      "double_value:0.1",
	"5e-3":                     "double_value:0.005",
	"true":                     "boolean_value:true",
	"FALSE":                    "boolean_value:false",
	"Null":                     "null_value:NULL_VALUE",
	"''":                       `string_value:""`,
	`'it''s "so"'`:             `string_value:"it's \"so\""`,
	`"\\\0\b\n\r\t\Z\'\"\%\_"`: `string_value:"\\\000\b\n\r\t\x1a'\"\\%\\_"`,
	"@s":                       `string_value:"x"`,
	"BLOB('-_8')":              `blob_value:"\xfb\xff"`,
	"GEOPT(52.5, -13)":         "geo_point_value{latitude:52.5 longitude:-13}",
	"USER('a@b.c')": `meaning:20 entity_value{properties{key:"email" value{string_value:"a@b.c" exclude_from_indexes:true}}
		properties{key:"auth_domain" value{string_value:"gmail.com" exclude_from_indexes:true}}}`,

	"DATETIME('1970-01-02t00:00:01.5z')":    "timestamp_value{seconds:86401 nanos:500000000}",
	"DATETIME('1970-01-01T00:00:00-01:30')": "timestamp_value{seconds:5400}",
	"DATETIME('1970-01-02 00:01:00')":       "timestamp_value{seconds:86460}",
	"DATETIME(1970, 1, 2, 0, 1, @n)":        "timestamp_value{seconds:86465}",
	"DATE(1970, 1, 3)":                      "timestamp_value{seconds:172800}",
	"DATE('0001-01-01')":                    "timestamp_value{seconds:-62135596800}",
	"TIME(1, 0, 1)":                         "timestamp_value{seconds:3601}",
	"TIME('01:00:02')":                      "timestamp_value{seconds:3602}",

	"KEY(A, 'x', 'B', @n)":                       "key_value{" + inHome + `path{kind:"A" name:"x"} path{kind:"B" id:5}}`,
	"KEY(PROJECT, 1)":                            "key_value{" + inHome + `path{kind:"PROJECT" id:1}}`,
	"KEY(PROJECT('q'), NAMESPACE(''), `A b`, 1)": `key_value{partition_id{project_id:"q"} path{kind:"A b" id:1}}`,
	"KEY('" + reference + "')":                   `key_value{partition_id{project_id:"shop"} path{kind:"Task" id:7}}`,
}

func TestValues(t *testing.T) {
	for text, want := range values {
		checkQuery(t, "SELECT * WHERE a = "+text, "filter"+filter("a", "EQUAL", want))
	}
}

var aggregations = map[string]string{
	"SELECT COUNT(*)": "nested_query{} aggregations{count{}}",
	"SELECT SUM(T.a) AS total, AVG(b) FROM T WHERE a = 1": `nested_query{kind{name:"T"} filter` + a1 + `}
		aggregations{sum{property{name:"a"}} alias:"total"} aggregations{avg{property{name:"b"}}}`,
	"AGGREGATE COUNT_UP_TO(9), SUM(T.a) OVER (SELECT * FROM T LIMIT 4);": `nested_query{kind{name:"T"} limit{value:4}}
		aggregations{count{up_to{value:9}}} aggregations{sum{property{name:"a"}}}`,
}

func TestAggregations(t *testing.T) {
	for text, want := range aggregations {
		got, err := gql.Parse(request(t, text), home)
		if diff := cmp.Diff(gql.Statement{Aggregation: fromText(t, &pb.AggregationQuery{}, want)}, got, protocmp.Transform()); diff != "" {
			t.Errorf("%s: %v (-want +got):\n%s", text, err, diff)
		}
	}
}

var mistakes = map[string]string{
	"":                             "line 1, column 1: expected SELECT or AGGREGATE, found the end",
	"ſelect *":                     "expected SELECT or AGGREGATE",
	"SELECT é,\n  é FORM T":        `line 2, column 5: expected ",", FROM, WHERE, ORDER BY, LIMIT, OFFSET or the end, found FORM`,
	"SELECT * FROM Order":          "column 15: expected a kind, found the keyword Order; as a name it needs backquotes",
	"SELECT * FROM ``":             "expected a kind",
	"SELECT * FROM 1st":            "column 15: expected a number, found 1st",
	"SELECT * FROM a-b":            `column 16: unexpected character "-"`,
	"SELECT * FROM \xff":           "not valid UTF-8",
	"SELECT DISTINCT *":            `expected ON or a property, found "*"`,
	"SELECT *; SELECT *":           "expected the end",
	"SELECT * ORDER a":             "expected BY, found a",
	"SELECT COUNT(*), a":           "expected COUNT, COUNT_UP_TO, SUM or AVG, found a",
	"SELECT COUNT(*) LIMIT 1":      "found the keyword LIMIT",
	"SELECT * WHERE a":             `expected IS NULL, "=", "!="`,
	"SELECT * WHERE a = b":         "expected a value, found b",
	"SELECT * WHERE 1 = 1":         "expected a property, found 1",
	"SELECT * WHERE (a = 1":        `expected AND, OR or ")", found the end`,
	"SELECT * WHERE a IN 1":        "expected an array, found 1",
	"SELECT * WHERE a IN ()":       "expected a value",
	"SELECT * WHERE a = 'x\n'":     "column 20: expected a closing '",
	`SELECT * WHERE a = '\x'`:      `unknown escape \x`,
	"SELECT * WHERE a = @":         "expected a binding's name or number",
	"SELECT * WHERE a = @nope":     "nothing is bound to @nope",
	"SELECT * WHERE a = @0":        "nothing is bound to @0",
	"SELECT * WHERE a = @c":        "expected a value, but @c holds none",
	"SELECT * WHERE a = 1e999":     "fits a double",
	"SELECT * LIMIT -1":            "limit is negative",
	"SELECT * LIMIT 2147483648":    "limit is greater than 2147483647",
	"SELECT * LIMIT @s":            "expected an integer, found @s",
	"SELECT * LIMIT FIRST(1, 2)":   "expected a binding that holds a cursor",
	"SELECT * LIMIT FIRST(@c, @c)": "expected an integer",
	"SELECT * LIMIT 1, 2 OFFSET 3": "expected the end",
	"SELECT * OFFSET @c +17":       "found +17",
	"SELECT * OFFSET 1 + @c":       `found "+"`,

	"SELECT * WHERE a = 9223372036854775808":                      "fits 64 bits",
	"SELECT * WHERE a = KEY(A, 0)":                                "expected an ID above 0",
	"SELECT * WHERE a = KEY(A, -1)":                               "expected an ID above 0",
	"SELECT * WHERE a = KEY(A, '')":                               "non-empty name",
	"SELECT * WHERE a = KEY(A, 1, B)":                             `expected ","`,
	"SELECT * WHERE a = KEY('Task')":                              "expected an encoded key",
	"SELECT * WHERE a = KEY(NAMESPACE(1), A, 1)":                  "expected one string in NAMESPACE",
	"SELECT * WHERE a = BLOB('a+b=')":                             "expected BLOB(",
	"SELECT * WHERE a = GEOPT(91, 0)":                             "expected GEOPT(",
	"SELECT * WHERE a = DATE(2023, 2, 29)":                        "expected a real date",
	"SELECT * WHERE a = TIME(24, 0, 0)":                           "expected a time of day",
	"SELECT * WHERE a = DATETIME('2020-01-01T00:00:00+00:00')":    "expected a real time",
	"SELECT * WHERE a = DATETIME('2016-12-31T23:59:60Z')":         "expected a real time",
	"SELECT * WHERE a = DATETIME('2020-01-01T00:00:00.1234567Z')": "expected a real time",
	"SELECT * WHERE a = DATETIME('9999-12-31T23:00:00-02:00')":    "expected a real time",
}

func checkRefused(t *testing.T, q *pb.GqlQuery, want string) {
	t.Helper()
	if _, err := gql.Parse(q, home); !dberr.Is(err, dberr.Invalid) || !strings.Contains(err.Error(), want) {
		t.Errorf("%.80s: got %v, want an Invalid error with %q", q.QueryString, err, want)
	}
}

func TestMistakes(t *testing.T) {
	for text, want := range mistakes {
		checkRefused(t, request(t, text), want)
	}
}

func TestLimits(t *testing.T) {
	for _, opener := range []string{"(", "ARRAY(", "KEY(", "DATE("} {
		checkRefused(t, request(t, "SELECT * WHERE "+strings.Repeat(opener, 10_000)), "nested more than 50 deep")
	}
	checkRefused(t, request(t, "SELECT *"+strings.Repeat(" ", 1<<20)), "longer than the limit")
	checkRefused(t, request(t, "SELECT a"+strings.Repeat(",a", 500_000)), "more than 100000 words")

	q := request(t, "SELECT * WHERE a IN (@s"+strings.Repeat(", @s", 20)+")")
	q.NamedBindings["s"].GetValue().ValueType = &pb.Value_BlobValue{BlobValue: make([]byte, 1<<20)}
	checkRefused(t, q, "add up to more than")
}

func TestLongestFilterThatCanRunIsAccepted(t *testing.T) {
	key := "KEY(PROJECT('p'), DATABASE('d'), NAMESPACE('n')" + strings.Repeat(", A, 1", 100) + ")"
	text := "SELECT * FROM T WHERE a IN ARRAY(" + key + strings.Repeat(", "+key, 29) + ")" + strings.Repeat(" AND b = "+key, 99)
	got, err := gql.Parse(request(t, text), home)
	if n := len(got.Query.GetFilter().GetCompositeFilter().GetFilters()); err != nil || n != 100 {
		t.Errorf("got %d filters and error %v, want 100 filters", n, err)
	}
}

func TestBindingsWithoutLiterals(t *testing.T) {
	q := fromText(t, &pb.GqlQuery{}, `positional_bindings:[{value{integer_value:2}},{value{integer_value:1}}]`)
	q.QueryString = "SELECT * WHERE a IN ARRAY(:2, @1) LIMIT 10"
	got, err := gql.Parse(q, home)
	q.PositionalBindings[0].GetValue().Meaning = 1 // The result must not see this.
	if want := fromText(t, &pb.Query{}, "limit{value:10} filter"+filter("a", "IN", oneTwo)); !proto.Equal(got.Query, want) {
		t.Errorf("got %v, %v; want %v", got.Query, err, want)
	}

	for text, want := range map[string]string{
		"SELECT * WHERE a = @1":          "@2 is given but never used",
		"SELECT * WHERE a = @3":          "nothing is bound to @3",
		"SELECT * WHERE a = 1":           "column 20: Disallowed literal: 1",
		"SELECT * WHERE a = KEY(A, 'x')": "Disallowed literal",
	} {
		q.QueryString = text
		checkRefused(t, q, want)
	}
	for _, name := range []string{"", "1", "a-b", "__x__"} {
		checkRefused(t, &pb.GqlQuery{QueryString: "SELECT *", NamedBindings: map[string]*pb.GqlQueryParameter{name: {}}}, "invalid or reserved")
	}
}

func TestParseKey(t *testing.T) {
	task := `path{kind:"Task" id:7}`
	for text, want := range map[string]string{
		"KEY(Task, 7)":                           inHome + task,
		" Task,7\n":                              inHome + task,
		"'Task', 7":                              inHome + task,
		"Key, -7":                                inHome + `path{kind:"Key" id:-7}`,
		"NAMESPACE(''), Task, 7":                 `partition_id{project_id:"p"}` + task,
		reference:                                `partition_id{project_id:"shop"}` + task,
		datastore.IDKey("Task", 7, nil).Encode(): `partition_id{project_id:"p"}` + task,
	} {
		if got, err := gql.ParseKey(text, home); !proto.Equal(got, fromText(t, &pb.Key{}, want)) {
			t.Errorf("%s: got %v, %v; want %s", text, got, err, want)
		}
	}
	for _, text := range []string{"", "Task", "Task, name", "Task, 0", "KEY(Task, 7) x", "Task, @1"} {
		if got, err := gql.ParseKey(text, home); !dberr.Is(err, dberr.Invalid) {
			t.Errorf("%s: got %v, %v; want an Invalid error", text, got, err)
		}
	}
}

func TestFormatKey(t *testing.T) {
	key := fromText(t, &pb.Key{}, `partition_id{project_id:"p"} path{kind:"Order" name:"it's"} path{kind:"Line" id:2}`)
	if got, want := gql.FormatKey(key, home), "KEY(NAMESPACE(''), `Order`, 'it''s', Line, 2)"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}

	pieces := []string{"a", "7", "e5", "null", "KEY", "PROJECT", "'", `"`, "`", `\`, "%", "\n", "\x00", " ", ".", ",", "é", "😀", "\ufeff", "-"}
	random := rand.New(rand.NewPCG(1, 2))
	name := func() (s string) {
		for range 1 + random.IntN(3) {
			s += pieces[random.IntN(len(pieces))]
		}
		return s
	}
	for range 2000 {
		checkKeyRoundTrip(t, &pb.Key{
			PartitionId: &pb.PartitionId{ProjectId: name(), DatabaseId: name(), NamespaceId: name()},
			Path: []*pb.Key_PathElement{
				{Kind: name(), IdType: &pb.Key_PathElement_Name{Name: name()}},
				{Kind: name(), IdType: &pb.Key_PathElement_Id{Id: int64(random.Uint64() | 1)}},
			},
		})
	}
}

func checkKeyRoundTrip(t *testing.T, key *pb.Key) {
	t.Helper()
	text := gql.FormatKey(key, home)
	if got, err := gql.ParseKey(text, home); !proto.Equal(got, key) {
		t.Fatalf("%s: got %v, %v; want %v", text, got, err, key)
	}
}

func FuzzParse(f *testing.F) {
	for _, table := range []map[string]string{queries, aggregations, mistakes} {
		for text := range table {
			f.Add(text)
		}
	}
	for text := range values {
		f.Add(text)
		f.Add("SELECT * WHERE a = " + text)
	}
	q := request(f, "")
	f.Fuzz(func(t *testing.T, text string) {
		q.QueryString = text
		statement, err := gql.Parse(q, home)
		switch {
		case err != nil && !dberr.Is(err, dberr.Invalid):
			t.Fatalf("error is not Invalid: %v", err)
		case err == nil && (statement.Query == nil) == (statement.Aggregation == nil):
			t.Fatalf("want exactly one query, got %v", statement)
		}
		if _, err := proto.Marshal(statement.Query); err != nil {
			t.Fatal(err)
		}
		if key, err := gql.ParseKey(text, home); err == nil && key.PartitionId.ProjectId != "" {
			checkKeyRoundTrip(t, key)
		}
	})
}

// BenchmarkParse shows the same throughput at every length if parsing is linear.
func BenchmarkParse(b *testing.B) {
	for _, terms := range []int{3, 300, 9000} {
		q := request(b, "SELECT * FROM Task WHERE a = 1"+strings.Repeat(" AND Task.due < -12.5 OR b = @s", terms-1))
		b.Run(fmt.Sprint(terms), func(b *testing.B) {
			b.SetBytes(int64(len(q.QueryString)))
			for b.Loop() {
				if _, err := gql.Parse(q, home); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
