package config

import (
	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
	"github.com/fullbore-go/fullbore/internal/gateway/policy/htpasswd"
	"github.com/fullbore-go/fullbore/internal/input/yamlfile"
)

// BasicAuth requires the name and password of a user in an htpasswd file.
type BasicAuth struct {
	// UsersFile is read at each reload. Its hashes may be any that htpasswd writes.
	UsersFile string `key:"users_file,file,short"`
	// Realm is the name under which a browser asks for the password and keeps it.
	Realm string `key:"realm" default:"fullbore"`
	// UserHeader, if set, is the header in which the server gets the user's name.
	UserHeader string `key:"user_header"`
}

func (b *BasicAuth) check(r *report, at yamlfile.Path) {
	if b.UsersFile == "" {
		r.Addf(at.Key("users_file"), "basic needs a users_file, as htpasswd -B writes it")
	} else {
		r.addError(at.Key("users_file"), r.checkUsersFile(b.UsersFile))
	}
	if !message.IsValue([]byte(b.Realm)) {
		r.Addf(at.Key("realm"), "realm has a control character")
	}
	if b.UserHeader != "" || r.Written(at.Key("user_header")) {
		checkEditable(r, at.Key("user_header"), b.UserHeader)
	}
}

// checkOneAuthorization refuses basic together with jwt, also where one of them is a group's. rt has an Auth.
func (rt *Route) checkOneAuthorization(r *report, auth yamlfile.Path) {
	if rt.Auth.Basic == nil && rt.Auth.JWT == nil {
		return
	}
	hasBasic := rt.anyLayer(func(layer *Route) bool { return layer.Auth != nil && layer.Auth.Basic != nil })
	hasJWT := rt.anyLayer(func(layer *Route) bool { return layer.Auth != nil && layer.Auth.JWT != nil })
	if hasBasic && hasJWT {
		r.Addf(auth, "basic and jwt both need the Authorization header, so no request could pass; give each a route of its own, outside the other's group")
	}
}

// checkUsersFile reads a file once, however many routes name it.
func (r *report) checkUsersFile(path string) error {
	err, known := r.usersFiles[path]
	if !known {
		_, err = htpasswd.Read(path)
		r.usersFiles[path] = err
	}
	return err
}
