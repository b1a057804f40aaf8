// Login is a load scenario in which each user logs in once, and then shops with the token.
//
//	go run ./examples/login -c 20 -d 5s --check 'add to cart:p99<100ms'
//
// It loads a small shop of its own, unless --url names another.
package main

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strings"
	"time"

	"github.com/fullbore-go/fullbore/load"
)

var shopURL = flag.String("url", "", "the shop's `URL` (default a shop in this process)")

func main() {
	*shopURL = startShop()
	load.Main(load.Scenario{Name: "Log in and shop", User: shop})
}

func shop(u *load.User) error {
	c := customer{client: u.Client()}
	err := u.Step("log in", func(ctx context.Context) error {
		var reply struct{ Token string }
		err := c.post(ctx, "/login", fmt.Sprintf(`{"name": "user%d", "password": "sesame"}`, u.ID()), &reply)
		c.token = reply.Token
		return err
	})
	if err != nil {
		return err
	}

	for added := 1; u.Next(); added++ {
		err := u.Step("add to cart", func(ctx context.Context) error {
			var cart struct{ Items int }
			if err := c.post(ctx, "/cart", fmt.Sprintf(`{"item": %d}`, rand.N(1000)), &cart); err != nil {
				return err
			}
			u.Check("the cart holds every item", cart.Items == added)
			return nil
		})
		if err != nil {
			return err // the cart is in doubt, so a new user takes over
		}
		u.Think(20*time.Millisecond + rand.N(60*time.Millisecond))
	}
	return nil
}

type customer struct {
	client *http.Client // keeps the cart's cookie
	token  string
}

func (c *customer) post(ctx context.Context, path, body string, into any) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, *shopURL+path, strings.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	if c.token != "" {
		request.Header.Set("Authorization", "Bearer "+c.token)
	}
	reply, err := c.client.Do(request)
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	text, err := io.ReadAll(reply.Body)
	if err != nil {
		return err
	}
	if reply.StatusCode != http.StatusOK {
		return fmt.Errorf("status %s", reply.Status)
	}
	return json.Unmarshal(text, into)
}
