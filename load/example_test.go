package load_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/fullbore-go/fullbore/load"
)

// In a test, pass t.Context(), log the result, and fail on the error.
func ExampleRun() {
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer server.Close()

	result, err := load.Run(context.Background(), load.Request{URL: server.URL + "/users/{{counter}}"}, load.Options{
		Connections: 4, Requests: 200, Checks: []string{"p99<5s", "failed==0"},
	})
	if err != nil {
		fmt.Println(err)
		return
	}
	fmt.Println(result.Succeeded, result.Status)
	// Output: 200 map[200:200]
}

func ExampleScenario() {
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer server.Close()

	browse := load.Scenario{User: func(u *load.User) error {
		for u.Next() {
			_ = u.Step("home", func(context.Context) error {
				reply, err := u.Client().Head(server.URL)
				if err != nil {
					return err
				}
				u.Check("status 200", reply.StatusCode == http.StatusOK)
				return reply.Body.Close()
			})
			u.Think(5 * time.Millisecond)
		}
		return nil
	}}
	result, err := load.Run(context.Background(), browse, load.Options{Requests: 50, Checks: []string{"home:p99<5s"}})
	if err != nil {
		fmt.Println(err)
		return
	}
	fmt.Println(result.Steps["home"].Succeeded)
	// Output: 50
}
