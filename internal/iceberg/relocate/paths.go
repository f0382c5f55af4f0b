// Package relocate rewrites the paths in Iceberg's files, for tables that move to another root. It works on one file
// at a time, and never changes a row's values.
package relocate

import (
	"regexp"
	"strings"

	"github.com/backfloe/backfloe/internal/iceberg/erased"
	"github.com/backfloe/backfloe/internal/objstore"
)

// Paths says where each location goes. Every one ends up below the new root.
type Paths struct {
	from, to string
	mentions *regexp.Regexp
}

// NewPaths takes canonical roots, which may be equal.
func NewPaths(from, to string) *Paths {
	pattern := `(?i:s3[an]?)://` + regexp.QuoteMeta(strings.TrimPrefix(from, objstore.SchemeS3))
	if path, local := strings.CutPrefix(from, objstore.SchemeFile); local {
		pattern = `(?:file:(?://)?|\B)` + regexp.QuoteMeta(path)
	}
	// The last group keeps s3://lake/sales from matching s3://lake/sales-2.
	mentions := regexp.MustCompile(pattern + `($|[^\pL\pN_.-]|\.$|\.\s)`)
	return &Paths{from: from, to: to, mentions: mentions}
}

// Location returns where a file or folder goes. What is no location stays as it is.
//
// The result has no repeated slashes, since engines differ on whether those count. It keeps the scheme s3a or s3n,
// which may be the only one that an engine is set up for.
func (p *Paths) Location(location string) string {
	canonical, err := objstore.Canonical(location)
	if err != nil {
		return location
	}
	moved := p.move(canonical)
	if literal, _ := objstore.Literal(location); moved == literal {
		return location
	}
	if strings.HasPrefix(canonical, objstore.SchemeS3) && strings.HasPrefix(moved, objstore.SchemeS3) {
		scheme, _, _ := strings.Cut(location, ":")
		return strings.ToLower(scheme) + strings.TrimPrefix(moved, "s3")
	}
	return moved
}

func (p *Paths) move(canonical string) string {
	if objstore.Within(p.from, canonical) {
		return p.to + strings.TrimPrefix(canonical, p.from)
	}
	return strings.TrimSuffix(objstore.Join(p.to, erased.OutsidePath(canonical)), "/")
}

// Moves reports whether a location changes.
func (p *Paths) Moves(location string) bool { return p.Location(location) != location }

// Text replaces each mention of the old root in a text, such as a message. Other locations stay as they are.
func (p *Paths) Text(text string) string {
	if p.from == p.to || !strings.Contains(text, "/") {
		return text
	}
	return p.mentions.ReplaceAllString(text, strings.ReplaceAll(p.to, "$", "$$")+"${1}")
}
