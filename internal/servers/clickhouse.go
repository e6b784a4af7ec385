package servers

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
)

// ClickHouse is a ClickHouse server whose user, default, has no password. Port is its native one.
type ClickHouse struct {
	*Process
	HTTPPort int
}

// NewClickHouse readies a server. Start runs it.
func NewClickHouse(args ...string) (*ClickHouse, error) {
	process, err := newProcess("ch")
	if err != nil {
		return nil, err
	}
	s := &ClickHouse{Process: process}
	if s.HTTPPort, err = FreePort(); err != nil {
		return nil, err
	}
	s.args = append(append(s.args, strconv.Itoa(s.HTTPPort)), args...)
	s.ready = func() error {
		_, err := s.SQL("default", "SELECT 1")
		return err
	}
	return s, nil
}

// URL reaches a database over the native protocol.
func (s *ClickHouse) URL(database string) string {
	return fmt.Sprintf("clickhouse://127.0.0.1:%d/%s", s.Port, database)
}

// HTTP reaches a database over HTTP.
func (s *ClickHouse) HTTP(database string) string {
	return fmt.Sprintf("http://127.0.0.1:%d/?database=%s", s.HTTPPort, url.QueryEscape(database))
}

var direct = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}

// SQL runs one statement over HTTP, and returns its rows as tab-separated lines.
func (s *ClickHouse) SQL(database, statement string) (string, error) {
	response, err := direct.Post(s.HTTP(database)+"&wait_end_of_query=1", "text/plain", strings.NewReader(statement))
	if err != nil {
		return "", err
	}
	body, err := io.ReadAll(response.Body)
	if err = errors.Join(err, response.Body.Close()); err == nil && response.StatusCode != http.StatusOK {
		err = errors.New(string(body))
	}
	return strings.TrimSuffix(string(body), "\n"), err
}
