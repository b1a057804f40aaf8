package config

import (
	"errors"
	"fmt"
	"strings"

	"github.com/fullbore-go/fullbore/internal/engine/endpoint"
)

// EndpointOf reads the server's URL, which may only say where the server is.
func EndpointOf(s Server) (endpoint.Endpoint, error) {
	e, err := endpoint.Parse(s.URL)
	switch {
	case err != nil:
		return e, err
	case e.User != nil:
		return e, errors.New("a server's URL cannot hold credentials; remove them, and have clients send Authorization")
	case e.Target != "/" || e.Unix == "" && strings.Contains(s.URL, "#"):
		return e, fmt.Errorf("a server's URL cannot have a path or query, since each request keeps its own; write %s://%s",
			e.Scheme(), e.Authority())
	}
	return e, nil
}
