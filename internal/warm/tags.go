package warm

import (
	"errors"
	"slices"
	"strings"

	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
)

var surrogateKey = message.NewField("Surrogate-Key", "")

var (
	errNotTagged = unverifiableError{errors.New("the page is still cached, and shows none of the tags in Surrogate-Key; " +
		"give the URL of a page that has one")}
	errIgnoresTags = staleError{errors.New("the node ignores Surrogate-Key, and purged only the URL itself")}
)

// withTags adds the header that makes a purge one by tag.
func withTags(headers []message.Field, tags []string) []message.Field {
	if len(tags) == 0 {
		return headers
	}
	return append(slices.Clone(headers), surrogateKey.With([]byte(strings.Join(tags, " "))))
}

// purgeCoversResponse is false if the purge is by tags that the last response does not show.
func (w *worker) purgeCoversResponse() bool {
	for _, f := range w.response.Fields {
		if !message.EqualFold(f.Name, surrogateKey.Name) {
			continue
		}
		for tag := range strings.FieldsSeq(string(f.Value)) {
			if slices.Contains(w.run.Tags, tag) {
				return true
			}
		}
	}
	return len(w.run.Tags) == 0
}

// checkTagsAreRead follows a hit. A cache that knows no tags would pass the proof by purging the URL, so the page must
// outlast the purge of a tag that nothing has. A miss is tried again, since the copy may just have expired.
func (w *worker) checkTagsAreRead(r *Result) error {
	if len(w.run.Tags) == 0 {
		return nil
	}
	for range 1 + maxRepurges {
		if err := w.fetch(w.run.PurgeMethod, r.URL, withTags(r.variant, []string{w.run.uniqueToken()})); err != nil {
			return unverifiableError{err}
		}
		report, err := w.refetch(r)
		if err != nil || report.Verdict == Hit {
			return err
		}
		if _, err := w.refetchUntilStored(r); err != nil {
			return err
		}
	}
	return errIgnoresTags
}
