package function_test

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/trpipe/trpipe/internal/testbed"
)

func serve(t *testing.T, handle func(w http.ResponseWriter, r *http.Request, body []byte)) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if body, err := io.ReadAll(r.Body); err == nil {
			handle(w, r, body)
		}
	}))
	t.Cleanup(server.Close)
	return server.URL
}

func TestRequestsAreRetriedSplitAndKeptInOrder(t *testing.T) {
	b := newBed(t, orders+"INSERT INTO orders SELECT i, 'paid', 1, 'e' FROM generate_series(4, 2000) i")
	var requests atomic.Int64
	url := serve(t, func(w http.ResponseWriter, r *http.Request, body []byte) {
		switch n := requests.Add(1); {
		case r.Header.Get("Authorization") != "Bearer sesame" || r.Header.Get("X-Team") != "data":
			w.WriteHeader(http.StatusUnauthorized)
		case n == 1:
			w.Header().Set("Retry-After", "1")
			w.WriteHeader(http.StatusTooManyRequests)
		case n == 2:
			w.WriteHeader(http.StatusBadGateway)
		case n == 3:
			w.Header().Set("Content-Length", "100000")
			_, _ = w.Write(body[:len(body)/2])
		case len(body) > 20000:
			w.WriteHeader(http.StatusRequestEntityTooLarge)
		case bytes.Contains(body, []byte(`"id":777,`)):
			http.Error(w, "unlucky", http.StatusUnprocessableEntity)
		default:
			_, _ = w.Write(body)
		}
	})
	b.Set("AUTH=Authorization: Bearer sesame", "TR_FUNCTION="+url)
	b.Write("headers", "X-Team: data\n")
	const operation = "http --header-env AUTH --header-file headers"
	got := b.Ends("tr-read pg | tr-map "+operation+" --rejects bad | tr-write file -", 0, "1 row refused").Stdout
	testbed.Equal(t, got, b.OK(`tr-read pg --where 'id <> 777' | tr-write file -`)+"\n")
	b.fails(operation, 1, "id=777", "422", "unlucky")
	b.fails("http --rejects more", 1, "401")
}

func TestAServerThatMisbehavesLearnsAndShowsNoSecret(t *testing.T) {
	b := newBed(t, orders)
	elsewhere := serve(t, func(http.ResponseWriter, *http.Request, []byte) { t.Error("a redirect was followed") })
	url := serve(t, func(w http.ResponseWriter, r *http.Request, _ []byte) {
		switch r.URL.Query().Get("do") {
		case "redirect":
			http.Redirect(w, r, elsewhere, http.StatusTemporaryRedirect)
		case "echo":
			http.Error(w, fmt.Sprint(r.URL, r.Header["X-Key"]), http.StatusBadRequest)
		case "hang":
			<-r.Context().Done()
		case "flood":
			_, _ = w.Write(bytes.Repeat([]byte(" "), 2<<20))
		case "page":
			_, _ = io.WriteString(w, "<html>")
		}
	})
	for action, want := range map[string]struct {
		code    int
		mention string
	}{"redirect": {1, "307"}, "echo": {1, "400"}, "hang": {75, "--timeout"}, "flood": {1, "--max-response"}, "page": {1, "not valid JSON"}, "nothing": {1, "[]"}} {
		flags := " --header 'X-Key: sesame4' --max-response 1 --retry-for 1ms"
		if action == "hang" {
			flags += " --timeout 100ms"
		}
		address := strings.Replace(url, "//", "//me:sesame1@", 1) + "/sesame2?key=sesame3&do=" + action
		if said := b.fails("http '"+address+"'"+flags, want.code, want.mention).Stderr; strings.Contains(said, "sesame") {
			t.Errorf("%s shows a secret: %s", action, said)
		}
	}
}
