package main

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"net/http"
	"sync"
	"time"
)

// A database takes 2 ms over any statement.
type database struct{}

func (d database) Connect(context.Context) (driver.Conn, error) { return d, nil }
func (d database) Open(string) (driver.Conn, error)             { return d, nil }
func (d database) Driver() driver.Driver                        { return d }
func (database) Prepare(string) (driver.Stmt, error)            { return nil, errors.ErrUnsupported }
func (database) Begin() (driver.Tx, error)                      { return nil, errors.ErrUnsupported }
func (database) Close() error                                   { return nil }

func (database) ExecContext(ctx context.Context, _ string, _ []driver.NamedValue) (driver.Result, error) {
	time.Sleep(2 * time.Millisecond)
	return driver.ResultNoRows, ctx.Err()
}

func smallSQLPool() http.HandlerFunc {
	db := sql.OpenDB(database{})
	db.SetMaxOpenConns(either(2, 128))
	db.SetMaxIdleConns(128)
	return func(w http.ResponseWriter, r *http.Request) {
		if _, err := db.ExecContext(r.Context(), "UPDATE visits SET n = n + 1"); err == nil { // the fault
			reply(w)
		}
	}
}

// narrowSemaphore has a queue that takes longer than a trace does.
func narrowSemaphore() http.HandlerFunc {
	slots := make(chan struct{}, either(1, 128))
	return func(w http.ResponseWriter, r *http.Request) {
		select { // the fault
		case slots <- struct{}{}:
		case <-r.Context().Done():
			return
		}
		time.Sleep(20 * time.Millisecond)
		<-slots
		reply(w)
	}
}

func slowBackend() http.HandlerFunc {
	url := backend(func(w http.ResponseWriter, _ *http.Request) {
		time.Sleep(either(30*time.Millisecond, 0))
		reply(w)
	})
	client := pooledClient()
	return func(w http.ResponseWriter, _ *http.Request) {
		answer, err := client.Get(url) // the fault
		relay(w, answer, err)
	}
}

func oneWorker() http.HandlerFunc {
	jobs := make(chan chan struct{}, 256)
	for range either(1, 128) {
		go func() {
			for done := range jobs {
				time.Sleep(time.Millisecond)
				close(done)
			}
		}()
	}
	return func(w http.ResponseWriter, _ *http.Request) {
		done := make(chan struct{})
		jobs <- done
		<-done // the fault
		reply(w)
	}
}

func condPool() {
	freed, free := sync.NewCond(new(sync.Mutex)), either(2, 64)
	use := func() {
		freed.L.Lock()
		for free == 0 {
			freed.Wait() // the fault
		}
		free--
		freed.L.Unlock()
		time.Sleep(2 * time.Millisecond)
		freed.L.Lock()
		free++
		freed.L.Unlock()
		freed.Signal()
	}
	for range 32 {
		go func() {
			for {
				use()
				time.Sleep(time.Millisecond)
			}
		}()
	}
}
