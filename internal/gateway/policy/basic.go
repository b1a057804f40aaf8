package policy

import (
	"bytes"
	"context"
	"encoding/base64"
	"strings"
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
	"github.com/fullbore-go/fullbore/internal/gateway/config"
	"github.com/fullbore-go/fullbore/internal/gateway/policy/htpasswd"
)

const (
	// maxPasswordChecks bounds the passwords that wait for their turn, for one users_file.
	maxPasswordChecks = 4096
	passwordTimeout   = 15 * time.Second
)

// A usersFile is one version of a users_file, shared by the routes that name it.
type usersFile struct {
	*htpasswd.Users
	backlog backlog
}

type usersKey struct{ path, digest string }

// A basicGuard has each password hashed beside the loop (RFC 7617). The right ones are remembered for all
// loops, so a user who has been let in never waits behind the guesses of others.
type basicGuard struct {
	users     *usersFile
	queue     *passwordQueue
	challenge message.Field
	// userField has no name unless the server is told the user.
	userField message.Field
	written   nameSet
}

func (c *compiler) addBasic(chain *Chain, settings *config.BasicAuth) error {
	users, err := c.usersFile(settings.UsersFile)
	if err != nil {
		return err
	}
	realm := strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(settings.Realm)
	guard := &basicGuard{
		users: users, queue: c.holder.passwords, challenge: message.NewField("WWW-Authenticate", `Basic realm="`+realm+`"`),
		userField: message.NewField(settings.UserHeader, ""), written: newNameSet(settings.UserHeader),
	}
	chain.add(guard.check)
	return nil
}

func (c *compiler) usersFile(path string) (*usersFile, error) {
	files := &c.holder.users
	return files.lend(c.Set, usersKey{path, c.services.digest(path)}, func() (*usersFile, error) {
		users, err := htpasswd.Read(path)
		if err != nil {
			return nil, err
		}
		for key, former := range files.entries {
			if key.path == path {
				users.Inherit(former.value.Users)
			}
		}
		return &usersFile{Users: users, backlog: backlog{maxJobs: maxPasswordChecks, timeout: passwordTimeout}}, nil
	})
}

func (g *basicGuard) check(p *RequestContext) Verdict {
	name, password, ok := p.basicCredentials()
	switch {
	case !ok:
		return p.challenge(g.challenge, errNoPassword)
	case g.users.Remembers(name, password):
		return g.admit(p, name)
	}
	return g.verify(p, bytes.Clone(name), bytes.Clone(password))
}

// basicCredentials decodes the request's name and password into text.
func (p *RequestContext) basicCredentials() (name, password []byte, ok bool) {
	const scheme = "Basic "
	f, _ := onlyField(p.head.Fields, authorization)
	if f == nil || len(f.Value) <= len(scheme) || !message.EqualFold(f.Value[:len(scheme)], scheme) {
		return nil, nil, false
	}
	encoded := bytes.TrimRight(message.TrimSpace(f.Value[len(scheme):]), "=")
	if len(encoded) > base64.RawStdEncoding.EncodedLen(2*htpasswd.MaxLength+len(":")) {
		return nil, nil, false
	}
	start := len(p.text)
	text, err := base64.RawStdEncoding.AppendDecode(p.text, encoded)
	if err != nil {
		return nil, nil, false
	}
	p.text = text
	return bytes.Cut(p.keep(start), []byte{':'})
}

func (g *basicGuard) admit(p *RequestContext, name []byte) Verdict {
	if len(g.userField.Name) > 0 {
		p.head.Fields = append(g.written.removeFrom(p.head.Fields), g.userField.With(name))
	}
	return Verdict{}
}

func (g *basicGuard) verify(p *RequestContext, name, password []byte) Verdict {
	client := p.client
	var hashed, right bool
	return p.await(&g.users.backlog, func(ctx context.Context) {
		g.queue.run(ctx, client, string(name), func() bool {
			right = g.users.Remembers(name, password) // a browser sends many requests at once, and one hash serves all
			return right
		}, func() {
			right = g.users.Verify(name, password)
			hashed = true
		})
	}, func() Verdict {
		switch {
		case right:
			return g.admit(p, name)
		case hashed:
			return p.challenge(g.challenge, errWrongPassword)
		}
		return Verdict{Cause: message.Undecided, Err: errBacklog}
	})
}
