package layout

import (
	"strings"

	"github.com/fullbore-go/fullbore/internal/engine/wire/frame"
	"github.com/fullbore-go/fullbore/internal/input/yamlfile"
)

const maxKnownCommands = 256

type placedField struct {
	at yamlfile.Path
	frame.Field
}

func (f *layoutFile) check(r *yamlfile.Report, l *frame.Layout) {
	if !r.Written("length") {
		r.Addf("length", "a layout needs a length field, such as length: {offset: 0, size: 4}")
	}
	fields := []placedField{{"length", l.Length}, {"command", l.Command}, {"id", l.ID}, {"status", l.Status}}
	if len(l.Magic) > frame.MaxHeader {
		r.Addf("magic", "there are more magic numbers than a header has bytes")
		return
	}
	for i, magic := range l.Magic {
		fields = append(fields, placedField{yamlfile.Path("magic").Index(i), magic.Field})
	}
	checkFields(r, fields)
	if r.Failed() {
		return
	}
	f.checkSizes(r, l, fields)
	for i, magic := range f.Magic {
		at := yamlfile.Path("magic").Index(i)
		if !magic.Value.given {
			r.Addf(at, "magic needs a value, such as value: 0xCAFE")
		}
		checkFits(r, at.Key("value"), magic.Value, l.Magic[i].Field)
	}
	f.checkCommands(r, l)
}

func checkFields(r *yamlfile.Report, fields []placedField) {
	var owners [frame.MaxHeader]yamlfile.Path
	for _, f := range fields {
		switch {
		case !r.Written(f.at):
		case !r.Written(f.at.Key("offset")):
			r.Addf(f.at, "%s needs an offset, counted in bytes from 0", f.at)
		case f.Size < 1 || f.Size > 8:
			r.Addf(f.at.Key("size"), "%s needs a size of 1 to 8 bytes", f.at)
		case f.Offset > frame.MaxHeader-f.Size:
			r.Addf(f.at.Key("offset"), "%s lies beyond the largest header, which has %d bytes", f.at, frame.MaxHeader)
		default:
			for i := f.Offset; i < f.End(); i++ {
				if owners[i] != "" {
					r.Addf(f.at.Key("offset"), "%s overlaps %s at byte %d", f.at, owners[i], i)
					break
				}
				owners[i] = f.at
			}
		}
	}
}

func (f *layoutFile) checkSizes(r *yamlfile.Report, l *frame.Layout, fields []placedField) {
	for _, field := range fields {
		repliesOnly := field.at == "status" && f.Status.RepliesOnly
		switch {
		case repliesOnly && field.Offset < l.RequestHeader:
			r.Addf("status.replies_only", "a status that only replies have must follow the %d bytes of a request's header", l.RequestHeader)
		case !repliesOnly && field.End() > l.RequestHeader:
			r.Addf("header_size", "header_size is %d, but %s needs %d bytes", l.RequestHeader, field.at, field.End())
		}
	}
	switch {
	case l.RequestHeader > frame.MaxHeader:
		r.Addf("header_size", "header_size cannot be more than %d", frame.MaxHeader)
	case l.Adjust > l.RequestHeader:
		r.Addf("length.adjust", "adjust is %d, more than the header's %d bytes; if the header has further bytes, set header_size", l.Adjust, l.RequestHeader)
	case l.Adjust < -frame.MaxHeader || l.MaxSize() < l.ReplyHeader:
		r.Addf("length.adjust", "with an adjust of %d, no length describes a header; adjust is the frame's size minus its length field", l.Adjust)
	}
}

func (f *layoutFile) checkCommands(r *yamlfile.Report, l *frame.Layout) {
	if l.Command.Size == 0 {
		for _, at := range []yamlfile.Path{"requests", "replies"} {
			if r.Written(at) {
				r.Addf(at, "%s needs a command field, such as command: {offset: 4, size: 1}", at)
			}
		}
		return
	}
	if !f.Requests.Submit.given {
		r.Addf("requests", "a layout with a command field must name the usual request, as in requests: {submit: 0x02}")
	}
	roles := map[uint64]string{}
	for i, command := range []number{f.Requests.Submit, f.Requests.Login, f.Requests.Ping, f.Requests.Logout} {
		role := []string{"submit", "login", "ping", "logout"}[i]
		checkFits(r, yamlfile.Path("requests").Key(role), command, l.Command)
		other, taken := roles[command.value]
		if taken && command.given {
			r.Addf(yamlfile.Path("requests").Key(role), "%s has the same command as %s", role, other)
		} else if command.given {
			roles[command.value] = role
		}
	}
	if len(l.Known) > maxKnownCommands {
		r.Addf("requests.known", "known has more than %d commands; remove it to allow any", maxKnownCommands)
	}
	for i, command := range f.Requests.Known {
		checkFits(r, yamlfile.Path("requests.known").Index(i), command, l.Command)
	}
	f.Replies.check(r, l.Command)
}

func (replies layoutReplies) check(r *yamlfile.Report, command frame.Field) {
	checkFits(r, "replies.add", replies.Add, command)
	checkFits(r, "replies.set", replies.Set, command)
	seen := map[number]bool{}
	for i, pair := range replies.Pairs {
		at := yamlfile.Path("replies.pairs").Index(i)
		if !pair.Request.given || !pair.Reply.given {
			r.Addf(at, "a pair needs both request and reply")
		} else if seen[pair.Request] {
			r.Addf(at, "request %#x is in two pairs", pair.Request.value)
		}
		seen[pair.Request] = true
		checkFits(r, at.Key("request"), pair.Request, command)
		checkFits(r, at.Key("reply"), pair.Reply, command)
	}
}

func checkFits(r *yamlfile.Report, at yamlfile.Path, n number, f frame.Field) {
	if n.value > f.Max() {
		r.Addf(at, "%s: %#x is too large for its field, which holds up to %#x", at[strings.LastIndex(string(at), ".")+1:], n.value, f.Max())
	}
}
