package main

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
)

// startShop stands in for the service under test. A cart needs a token, and lives in a cookie.
func startShop() (url string) {
	var tokens sync.Map
	mux := http.NewServeMux()
	mux.HandleFunc("POST /login", func(w http.ResponseWriter, r *http.Request) {
		var login struct{ Password string }
		if json.NewDecoder(r.Body).Decode(&login) != nil || login.Password != "sesame" {
			http.Error(w, "wrong password", http.StatusUnauthorized)
			return
		}
		token := rand.Text()
		tokens.Store(token, true)
		http.SetCookie(w, &http.Cookie{Name: "items", Value: "0"})
		fmt.Fprintf(w, `{"token": %q}`, token)
	})
	mux.HandleFunc("POST /cart", func(w http.ResponseWriter, r *http.Request) {
		_, known := tokens.Load(strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "))
		cart, err := r.Cookie("items")
		if !known || err != nil {
			http.Error(w, "log in first", http.StatusUnauthorized)
			return
		}
		items, _ := strconv.Atoi(cart.Value)
		http.SetCookie(w, &http.Cookie{Name: "items", Value: strconv.Itoa(items + 1)})
		fmt.Fprintf(w, `{"items": %d}`, items+1)
	})
	return httptest.NewServer(mux).URL
}
