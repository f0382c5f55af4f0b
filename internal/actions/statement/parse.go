package statement

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/agnivade/levenshtein"
	"github.com/alecthomas/participle/v2"
	"github.com/alecthomas/participle/v2/lexer"

	"github.com/backfloe/backfloe/internal/base/problem"
)

// Limits on a statement.
const (
	MaxBytes = 16 << 10
	maxDepth = 32
)

const momentForms = "VERSION AS OF n | TIMESTAMP AS OF 'time' | AT (OFFSET => -60) | BEFORE (STATEMENT => 'id')"

// forms show how the statement that begins with each word is written.
var forms = map[string]string{
	"DESCRIBE": "DESCRIBE HISTORY t [LIMIT n]",
	"DESC":     "DESCRIBE HISTORY t [LIMIT n]",
	"SHOW":     "SHOW TABLES {DROPPED | HISTORY} [IN schema] [LIMIT n]",
	"RESTORE": "RESTORE [TABLE | SCHEMA] name [TO] {" + momentForms +
		"} [COLUMNS (c)] [KEY (a, b)] [WHERE …] [DRY RUN]",
	"REVERT": "REVERT [TABLE] t VERSION n [KEY (a, b)] [ON CONFLICT {KEEP LATER | RESTORE}] [WHERE …] [DRY RUN]",
	"UNDO":   "UNDO [TABLE] t [DRY RUN]",
	"UNDROP": "UNDROP {TABLE | VIEW | SCHEMA} {name | WITH ID 'id'} [AS other] [DRY RUN]",
	"CREATE": "CREATE {TABLE | SCHEMA} [IF NOT EXISTS] c [SHALLOW | DEEP] CLONE t [" + momentForms + "] [DRY RUN]. " +
		"To replace a table, clone under a new name and then SWAP",
	"ALTER":  "ALTER TABLE a SWAP WITH b [DRY RUN]",
	"VACUUM": "VACUUM t [RETAIN n HOURS] [DRY RUN]",
}

const statementsHint = "The statements are DESCRIBE HISTORY, SHOW TABLES DROPPED, RESTORE, REVERT, UNDO, UNDROP, " +
	"CREATE … CLONE, ALTER TABLE … SWAP WITH and VACUUM. Run other SQL in an engine."

// dryRunFlag is the command line's flag, which SQL would take for a comment.
var dryRunFlag = regexp.MustCompile(`(?i)^--dry[-_]?run\b`)

func parse(text string) (*tree, error) {
	if len(text) > MaxBytes {
		return nil, problem.BadRequest.Errorf("the statement has %d bytes, and the limit is %d", len(text), MaxBytes).
			Hintf("Send one statement at a time, with a shorter condition.")
	}
	if !utf8.ValidString(text) {
		return nil, problem.BadRequest.Errorf("the statement is not valid UTF-8").Hintf("Send it as UTF-8.")
	}
	tokens, err := significantTokens(text)
	if err != nil {
		return nil, err
	}
	if tokens[0].EOF() {
		return nil, problem.BadRequest.Errorf("the statement is empty").Hintf(statementsHint)
	}
	parsed, err := grammar().ParseString("", text)
	if failure, failed := errors.AsType[participle.Error](err); failed {
		return nil, notUnderstood(tokens, failure.Position())
	}
	if err != nil {
		return nil, err
	}
	return parsed, checkLastWord(tokens)
}

// significantTokens leaves out spaces and comments, and ends with EOF. It bounds the parser's recursion.
func significantTokens(text string) (tokens []lexer.Token, _ error) {
	all, err := grammar().Lex("", strings.NewReader(text))
	if err != nil {
		return nil, err
	}
	depth := 0
	for _, token := range all {
		switch token.Value {
		case "(":
			depth++
		case ")":
			depth = max(depth-1, 0)
		}
		switch {
		case depth > maxDepth:
			return nil, errorAt(token.Pos, "the statement has more than %d levels of parentheses", maxDepth).
				Hintf("Use fewer.")
		case token.Type == commentToken && dryRunFlag.MatchString(token.Value):
			return nil, errorAt(token.Pos, "%q is a comment in SQL", dryRunFlag.FindString(token.Value)).
				Hintf("Nothing was run. To see the plan, end the statement with DRY RUN.")
		// In Spark such comments nest, and in other engines they don't. DRY RUN could be inside for only one.
		case token.Type == commentToken && strings.HasPrefix(token.Value, "/*") &&
			strings.Contains(token.Value[len("/*"):], "/*") &&
			strings.Contains(text[token.Pos.Offset+len(token.Value):], "*/"):
			return nil, errorAt(token.Pos, "there is a comment inside a comment").
				Hintf("Nothing was run. Engines differ on where it ends, so take out the inner /*.")
		case token.Type != spaceToken && token.Type != commentToken:
			tokens = append(tokens, token)
		}
	}
	return tokens, nil
}

// checkLastWord refuses a statement whose last word was read as a name, and may have been meant as DRY RUN.
func checkLastWord(tokens []lexer.Token) error {
	end := slices.IndexFunc(tokens, func(token lexer.Token) bool { return token.EOF() || token.Value == ";" })
	last := tokens[end-1]
	if last.Type != wordToken {
		return nil
	}
	word := strings.ReplaceAll(strings.ToUpper(last.Value), "_", "")
	if tokens[end-2].Value == "." {
		word = strings.ToUpper(tokens[end-3].Value) + word
	}
	if word != "DRY" && (!strings.HasPrefix(word, "D") || levenshtein.ComputeDistance(word, "DRYRUN") > 2) {
		return nil
	}
	return errorAt(last.Pos, "%q looks like DRY RUN, and stands where a name belongs", last.Value).
		Hintf("Nothing was run. Write DRY RUN after the whole statement, or put the name in quotes.")
}

func notUnderstood(tokens []lexer.Token, at lexer.Position) error {
	hint := statementsHint
	if form, known := forms[strings.ToUpper(tokens[0].Value)]; known {
		hint = "Nothing was run. Write: " + form + "."
	}
	i := slices.IndexFunc(tokens, func(token lexer.Token) bool { return token.EOF() || token.Pos.Offset >= at.Offset })
	token := tokens[i]
	switch {
	case token.EOF():
		return errorAt(token.Pos, "the statement ends too early, after %s", show(tokens, i-1)).Hintf("%s", hint)
	case i > 0 && tokens[i-1].Value == ";":
		hint = "Nothing was run. Send one statement at a time, with DRY RUN before the semicolon."
	case slices.Contains([]string{"'", `"`, "`"}, token.Value):
		hint = "This quote is never closed. To put a quote in text or a name, double it."
	}
	return errorAt(token.Pos, "the statement is not understood at %s", show(tokens, i)).Hintf("%s", hint)
}

// show quotes a token for an error. Errors may be logged, and the values in a condition must not be.
func show(tokens []lexer.Token, i int) string {
	isWhere := func(token lexer.Token) bool { return strings.EqualFold(token.Value, "WHERE") }
	if mask(tokens[i]) != tokens[i].Value && slices.ContainsFunc(tokens[:i], isWhere) {
		return "a value"
	}
	return fmt.Sprintf("%.80q", tokens[i].Value)
}

func errorAt(at lexer.Position, format string, args ...any) *problem.Error {
	return problem.BadRequest.Errorf("%s (line %d, column %d)", fmt.Sprintf(format, args...), at.Line, at.Column)
}

// placed adds a position to an error about one value.
func placed(at lexer.Position, err error) error {
	if err == nil {
		return nil
	}
	return errorAt(at, "%v", err).Hintf("%s", cmp.Or(problem.From(err).Hint, "Correct that value."))
}

// unquote returns what a token stands for. A doubled quote is one, and a backslash is only a backslash.
func unquote(token string) string {
	if len(token) < 2 || !strings.ContainsAny(token[:1], "'\"`") {
		return token
	}
	quote := token[:1]
	return strings.ReplaceAll(token[1:len(token)-1], quote+quote, quote)
}
