package statement

import (
	"sync"

	"github.com/alecthomas/participle/v2"
	"github.com/alecthomas/participle/v2/lexer"
)

// tokenRules match any text, so that it is always the grammar that refuses. A token keeps its quotes,
// so nothing in quotes can pass for a keyword.
var tokenRules = lexer.MustSimple([]lexer.SimpleRule{
	{Name: "Space", Pattern: `[\s\pZ\x{FEFF}]+`},
	{Name: "Comment", Pattern: `(?:--|//|#[ \t])[^\r\n\x{85}\x{2028}\x{2029}]*|/\*(?s:.*?)\*/`},
	{Name: "String", Pattern: `'(?:[^']|'')*'`},
	{Name: "Quoted", Pattern: `"(?:[^"]|"")*"`},
	{Name: "Backticked", Pattern: "`(?:[^`]|``)*`"},
	{Name: "Word", Pattern: `\d*[\pL_][\pL\pM\pN_$]*`},
	{Name: "Number", Pattern: `\d+(?:\.\d+)?`},
	{Name: "Sign", Pattern: `=>|::|(?s:.)`},
})

var (
	spaceToken   = tokenRules.Symbols()["Space"]
	commentToken = tokenRules.Symbols()["Comment"]
	stringToken  = tokenRules.Symbols()["String"]
	quotedToken  = tokenRules.Symbols()["Quoted"]
	wordToken    = tokenRules.Symbols()["Word"]
	numberToken  = tokenRules.Symbols()["Number"]
)

// With no lookahead the parser never backs up. So it takes linear time, and fails at the first word that does not fit.
var grammar = sync.OnceValue(func() *participle.Parser[tree] {
	return participle.MustBuild[tree](
		participle.Lexer(tokenRules), participle.Elide("Space", "Comment"), participle.CaseInsensitive("Word"),
		participle.UseLookahead(0),
	)
})

// tree is one parsed statement.
type tree struct {
	History *describeHistory `parser:"( ('DESCRIBE' | 'DESC') 'HISTORY' @@"`
	Dropped *showDropped     `parser:"| 'SHOW' 'TABLES' @@"`
	Restore *restore         `parser:"| ( 'RESTORE' @@"`
	Revert  *revert          `parser:"  | 'REVERT' @@"`
	Undo    *name            `parser:"  | 'UNDO' 'TABLE'? @@"`
	Undrop  *undrop          `parser:"  | 'UNDROP' 'ICEBERG'? @@"`
	Clone   *createClone     `parser:"  | 'CREATE' 'ICEBERG'? @@"`
	Swap    *swap            `parser:"  | 'ALTER' 'ICEBERG'? 'TABLE' ('IF' 'EXISTS')? @@"`
	Vacuum  *vacuumTable     `parser:"  | 'VACUUM' @@ )"`
	DryRun  bool             `parser:"  @('DRY' 'RUN')? ) ';'*"`
}

type name struct {
	Parts []lexer.Token
}

type describeHistory struct {
	Table name   `parser:"@@"`
	Limit *count `parser:"('LIMIT' @@)?"`
}

type showDropped struct {
	Schema *name  `parser:"('DROPPED' | 'HISTORY') (('IN' | 'FROM') ('SCHEMA' | 'NAMESPACE' | 'DATABASE')? @@)?"`
	Limit  *count `parser:"('LIMIT' @@)?"`
}

type count struct {
	Pos    lexer.Position
	Digits string `parser:"@Number"`
}

type restore struct {
	IsSchema     bool     `parser:"(@('SCHEMA' | 'NAMESPACE' | 'DATABASE') | 'TABLE')?"`
	Name         name     `parser:"@@"`
	Moment       moment   `parser:"'TO'? @@"`
	ReplaceNewer bool     `parser:"@('REPLACE' 'NEWER')?"`
	Clauses      []clause `parser:"@@*"`
}

type revert struct {
	Table   name     `parser:"'TABLE'? @@"`
	Version version  `parser:"'VERSION' ('AS' 'OF')? @@"`
	Clauses []clause `parser:"@@*"`
}

// clause narrows a RESTORE or a REVERT. They come in any order.
type clause struct {
	Pos        lexer.Position
	Key        []name     `parser:"  'KEY' '(' @@ (',' @@)* ')'"`
	Columns    []name     `parser:"| 'COLUMNS' '(' @@ (',' @@)* ')'"`
	OnConflict string     `parser:"| 'ON' 'CONFLICT' (@'KEEP' 'LATER' | @'RESTORE')"`
	Where      *condition `parser:"| 'WHERE' @@"`
}

type undrop struct {
	IsSchema bool   `parser:"( @('SCHEMA' | 'NAMESPACE' | 'DATABASE')"`
	IsView   bool   `parser:"| @'VIEW' | 'TABLE' )"`
	ID       string `parser:"( 'WITH' 'ID' @(String | Quoted)"`
	Name     *name  `parser:"| @@ )"`
	As       *name  `parser:"('AS' @@)?"`
}

type createClone struct {
	IsSchema    bool    `parser:"(@('SCHEMA' | 'NAMESPACE' | 'DATABASE') | 'TABLE')"`
	IfNotExists bool    `parser:"@('IF' 'NOT' 'EXISTS')?"`
	Name        name    `parser:"@@"`
	Deep        bool    `parser:"('SHALLOW' | @'DEEP')?"`
	Source      name    `parser:"'CLONE' @@"`
	Moment      *moment `parser:"@@?"`
}

type swap struct {
	Table name `parser:"@@"`
	With  name `parser:"'SWAP' 'WITH' @@"`
}

type vacuumTable struct {
	Table  name   `parser:"@@"`
	Retain string `parser:"('RETAIN' @Number @('HOURS' | 'HOUR' | 'DAYS' | 'DAY'))?"`
}

// moment selects a past state.
type moment struct {
	AsOf   *asOf  `parser:"  'FOR' @@ | @@"`
	Before bool   `parser:"| ('AT' | @'BEFORE')"`
	Point  *point `parser:"  '(' @@ ')'"`
}

type asOf struct {
	Version *version  `parser:"  ('VERSION' | 'SYSTEM_VERSION') 'AS' 'OF' @@"`
	Time    *timeExpr `parser:"| ('TIMESTAMP' | 'SYSTEM_TIME') 'AS' 'OF' @@"`
}

type point struct {
	Pos       lexer.Position
	Time      *timeExpr `parser:"  'TIMESTAMP' '=>' @@"`
	Offset    *sum      `parser:"| 'OFFSET' '=>' @@"`
	Statement string    `parser:"| 'STATEMENT' '=>' @(String | Quoted)"`
}

type version struct {
	Pos  lexer.Position
	Text string `parser:"@(Number | String | Quoted)"`
}

// Parse reads parts between dots.
func (n *name) Parse(tokens *lexer.PeekingLexer) error {
	for {
		part := tokens.Peek()
		if part.Type != wordToken && !isQuotedName(*part) {
			return &participle.UnexpectedTokenError{Unexpected: *part}
		}
		tokens.Next()
		if len(n.Parts) == 0 && part.Type == wordToken {
			part = withDashes(*part, tokens)
		}
		n.Parts = append(n.Parts, *part)
		if tokens.Peek().Value != "." {
			return nil
		}
		tokens.Next()
	}
}

// withDashes joins a word to the rest of a BigQuery project's name, as in my-project-1.sales.orders.
// It takes nothing unless a dot follows, so DRY-RUN is never a name.
func withDashes(word lexer.Token, tokens *lexer.PeekingLexer) *lexer.Token {
	ahead, joined := *tokens, word
	for ahead.RawPeek().Value == "-" {
		ahead.Next()
		if next := ahead.RawPeek(); next.Type != wordToken && next.Type != numberToken {
			return &word
		}
		joined.Value += "-" + ahead.Next().Value
	}
	if ahead.Peek().Value != "." {
		return &word
	}
	*tokens = ahead
	return &joined
}

func isQuotedName(token lexer.Token) bool {
	return len(token.Value) > len(`""`) && (token.Value[0] == '"' || token.Value[0] == '`')
}
