// Package errorpage puts an operator's pages in place of the bodies of the gateway's own responses.
package errorpage

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
	"github.com/fullbore-go/fullbore/internal/gateway/backend/mediatype"
	"github.com/fullbore-go/fullbore/internal/gateway/config"
)

type page struct {
	body        []byte
	contentType message.Field
}

// A Set holds the pages of a configuration, by the paths of their files.
type Set map[string]*page

// Load reads each file that the routes name once. It keeps the pages of former that have not changed.
func Load(routes []config.Route, former Set) (Set, error) {
	set := Set{}
	for i := range routes {
		for status, path := range routes[i].ErrorPages {
			if set[path] != nil {
				continue
			}
			body, err := config.ReadErrorPage(path)
			if err != nil {
				return nil, fmt.Errorf("route %q: cannot read the page for %d: %w", routes[i].Name, status, err)
			}
			set[path] = former[path]
			if set[path] == nil || !bytes.Equal(set[path].body, body) {
				set[path] = newPage(path, body)
			}
		}
	}
	return set, nil
}

func newPage(path string, body []byte) *page {
	contentType := mediatype.Of(path, body)
	if contentType == mediatype.Binary { // a browser would download it
		contentType = mediatype.Of(".html", body)
	}
	return &page{body, message.NewField("Content-Type", contentType)}
}

// Pages are those of one route. All loops may share them.
type Pages []statusPage

type statusPage struct {
	status int
	path   string
	*page
}

// For returns the pages of one of the routes that the Set was loaded for.
func (s Set) For(r *config.Route) (pages Pages) {
	for status, path := range r.ErrorPages {
		pages = append(pages, statusPage{status, path, s[path]})
	}
	return pages
}

// Current reports whether the files of pages from an earlier Set are unchanged.
func (s Set) Current(pages Pages) bool {
	return !slices.ContainsFunc(pages, func(p statusPage) bool { return s[p.path] != p.page })
}

// Replace returns the page for the status of h, and makes h describe it. Without one it returns body.
func (p Pages) Replace(h *message.Head, body []byte) []byte {
	for i := range p {
		if p[i].status == h.Status {
			h.Fields = append(slices.DeleteFunc(h.Fields, describesBody), p[i].contentType)
			h.Length = int64(len(p[i].body))
			return p[i].body
		}
	}
	return body
}

// bodyHeaders are untrue of another body. Most can come only with an auth service's refusal.
var bodyHeaders = []string{
	"content-type", "content-encoding", "content-language", "content-disposition", "content-location",
	"content-md5", "content-digest", "repr-digest", "digest", "etag", "last-modified",
}

func describesBody(f message.Field) bool {
	return slices.ContainsFunc(bodyHeaders, func(name string) bool { return message.EqualFold(f.Name, name) })
}
