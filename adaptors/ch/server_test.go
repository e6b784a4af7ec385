package ch_test

import (
	"crypto/tls"
	"encoding/pem"
	"fmt"
	"net"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/trpipe/trpipe/internal/servers"
	"github.com/trpipe/trpipe/internal/testbed"
)

func (b *bed) proxy(wrap func(net.Listener) net.Listener) (*servers.Proxy, string) {
	proxy, err := servers.NewProxy(b.db.Server.Port, wrap)
	testbed.Must(b.t, err)
	b.t.Cleanup(proxy.Close)
	return proxy, fmt.Sprintf("clickhouse://127.0.0.1:%d/%s", proxy.Port, b.db.Name)
}

func (b *bed) awaitWarning(job *testbed.Job, text string) {
	b.t.Helper()
	testbed.Eventually(b.t, "true", func() string { return strconv.FormatBool(strings.Contains(job.Stderr(), text)) })
}

func TestSmallTransactionsShareInserts(t *testing.T) {
	b := newBed(t)
	b.write("", start("p", pairs)...)
	var changes []string
	for commit := 2; commit <= 10001; commit++ {
		changes = append(changes, inserted(commit, fmt.Sprintf(`"id":%d`, commit)), checkpoint(commit))
	}
	b.write("", follow(1, 10001, pairs, changes...)...)
	b.is("SELECT count(), max(_block_number) <= 20 FROM _trpipe_data_t", "10000 1")
}

func TestTooManyPartsBacksOff(t *testing.T) {
	const flags = "--engine 'ReplacingMergeTree SETTINGS parts_to_throw_insert = 2'"
	for name, stream := range map[string][]string{"copy": whole(keyed, pairs, `"id":3`), "changes": follow(2, 3, pairs, inserted(3, `"id":3`))} {
		t.Run(name, func(t *testing.T) {
			b := newBed(t)
			b.write(flags, start("p", pairs, `"id":1`)...)
			b.db.SQL("SYSTEM STOP MERGES _trpipe_data_t")
			b.write(flags, follow(1, 2, pairs, inserted(2, `"id":2`))...)
			job := b.Start(b.line(flags, stream...))
			b.awaitWarning(job, "Too many parts")
			b.is("SELECT count() FROM _trpipe_state WHERE value LIKE '%"+at(3)+"%'", "0")
			b.db.SQL("SYSTEM START MERGES _trpipe_data_t")
			b.db.SQL("OPTIMIZE TABLE _trpipe_data_t FINAL")
			job.Ends(0)
			b.is("SELECT count() FROM t", "3")
		})
	}
}

// deafListener cuts a connection that has carried a word when the server next replies, once.
type deafListener struct {
	net.Listener
	word string
	done *atomic.Bool
}

type deafConn struct {
	net.Conn
	deafListener
	heard atomic.Bool
}

func (l deafListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	return &deafConn{Conn: conn, deafListener: l}, err
}

func (c *deafConn) Read(data []byte) (int, error) {
	n, err := c.Conn.Read(data)
	if strings.Contains(string(data[:n]), c.word) && !c.done.Swap(true) {
		c.heard.Store(true)
	}
	return n, err
}

func (c *deafConn) Write(data []byte) (int, error) {
	if c.heard.Load() {
		return len(data), nil
	}
	return c.Conn.Write(data)
}

func (c *deafConn) Close() error { return c.Conn.Close() }

func TestEqualRowsStayAndARetryAddsNothing(t *testing.T) {
	b := newBed(t)
	const flags = " --mode append --flush-interval 0"
	proxy, url := b.proxy(func(l net.Listener) net.Listener { return deafListener{l, "unheard", &atomic.Bool{}} })
	job, send := b.feed(url + flags)
	send(tail("p", 0), schema(keyless, pairs...), inserted(1, `"id":1,"v":"click"`), checkpoint(1))
	b.db.Await("SELECT count() FROM t", "1")
	send(inserted(2, `"id":1,"v":"click"`), checkpoint(2))
	b.db.Await("SELECT count() FROM t", "2")
	send(inserted(3, `"id":2,"v":"unheard"`), checkpoint(3))
	b.db.Await("SELECT count() FROM t", "3")
	proxy.Cut()
	send(stopped)
	job.Ends(0, "trying again")
	b.holds("1 click", "1 click", "2 unheard")
}

func TestTLS(t *testing.T) {
	b := newBed(t)
	signer := httptest.NewTLSServer(nil)
	signer.Close()
	_, url := b.proxy(func(l net.Listener) net.Listener {
		return tls.NewListener(l, &tls.Config{Certificates: signer.TLS.Certificates})
	})
	stream := whole(keyed, pairs, `"id":1,"v":"a"`)
	b.Ends(b.line("'"+url+"?secure=true'", stream...), 1, "certificate")
	b.write("'"+url+"?secure=true&skip_verify=true&compress=zstd'", stream...)
	b.Write("authority.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: signer.Certificate().Raw})))
	b.OK("SSL_CERT_FILE=authority.pem " + b.line("'"+url+"?secure=true&compress=lz4'", stream...))
	b.holds("1 a")
}

func TestURLs(t *testing.T) {
	b := newBed(t)
	stream := whole(keyed, pairs, `"id":1,"v":"a"`)
	closed, err := servers.FreePort()
	testbed.Must(t, err)
	for url, code := range map[string]int{
		"clickhouse://u:hunter2@127.0.0.1:%d/x": 75, "clickhouse://u:hunter2%%zz@127.0.0.1:%d/x": 2, "http://u:hunter2@127.0.0.1:%d/x": 2, "u:hunter2@127.0.0.1:%d": 2,
	} {
		if r := b.Ends(b.line(fmt.Sprintf(url, closed), stream...), code); strings.Contains(r.Stderr, "hunter2") {
			t.Errorf("the password shows: %s", r.Stderr)
		}
	}
	b.write(fmt.Sprintf("clickhouse://127.0.0.1:%d,127.0.0.1:%d/%s_new", closed, b.db.Server.Port, b.db.Name), stream...)
	b.is("SELECT * FROM "+b.db.Name+"_new.t", "1 a")
	for _, flags := range []string{"", " --mode replace"} {
		b.OK(fmt.Sprintf("unset TR_TARGET; CLICKHOUSE_HOST=127.0.0.1:%d ", b.db.Server.Port) + b.line(flags, stream...))
		b.is("SELECT * FROM default.t", "1 a")
	}
}

const users = `<clickhouse><users_config>%s</users_config><quotas><default/></quotas>
<profiles><default/><lax><async_insert>1</async_insert><wait_for_async_insert>0</wait_for_async_insert><limit>1</limit></lax></profiles>
<users><default><password/><profile>default</profile><networks><ip>127.0.0.1</ip></networks></default>
<ana><password>p@ss/word</password><profile>lax</profile><networks><ip>127.0.0.1</ip></networks></ana>
<bo><password/><profile>default</profile><networks><ip>127.0.0.1</ip></networks><grants>
<query>GRANT CREATE DATABASE, CREATE TABLE, CREATE VIEW, DROP TABLE, DROP VIEW, SELECT, INSERT, ALTER, TRUNCATE ON shop.*</query>
<query>GRANT TABLE ENGINE ON MergeTree</query><query>GRANT TABLE ENGINE ON ReplacingMergeTree</query></grants></bo></users></clickhouse>`

func TestUsersAndARestart(t *testing.T) {
	t.Parallel()
	config := filepath.Join(t.TempDir(), "config.xml")
	testbed.Must(t, os.WriteFile(config, fmt.Appendf(nil, users, config), 0o600))
	b := bedOn(t, testbed.OwnClickHouse(t, "--config-file", config))
	as := func(user, database string) string {
		return fmt.Sprintf("clickhouse://%s@127.0.0.1:%d/%s", user, b.db.Server.Port, database)
	}

	// A profile that would have inserts acknowledged before they are tried.
	b.db.SQL("CREATE TABLE t (id Int32, CONSTRAINT pos CHECK id > 0) ENGINE MergeTree ORDER BY id")
	negative := whole(keyed, []string{"id int32"}, `"id":-1`)
	b.Ends(b.line(as("ana:p%40ss%2Fword", b.db.Name), negative...), 1, "pos")
	b.Ends("CLICKHOUSE_USER=ana CLICKHOUSE_PASSWORD=p@ss/word "+b.line("", negative...), 1, "pos")

	// The rights that the docs list are enough.
	b.write(as("bo", "shop"), whole(keyed, documents, `"id":9,"n":9`)...)
	job, send := b.feed(as("bo", "shop"))
	send(tail("p", 0), schema(keyed+copying("d"), documents...), copied(1, `"id":1,"n":0,"body":"a"`), consistent, checkpoint(1))
	b.db.Await("SELECT count() FROM shop._trpipe_state WHERE value LIKE '%"+at(1)+"%'", "1")
	send(inserted(2, `"id":3,"n":0,"body":"b"`), checkpoint(2))
	b.db.Await("SELECT count() FROM shop._trpipe_state WHERE value LIKE '%"+at(2)+"%'", "1")
	b.db.Server.Kill()
	send(inserted(3, `"id":4,"n":0,"body":"c"`), checkpoint(3))
	b.awaitWarning(job, "trying again")
	testbed.Must(t, b.db.Server.Start())
	b.db.Await("SELECT count() FROM shop.t", "3")
	send(sparse(4, 1, `"id":2,"n":1`), checkpoint(4), stopped)
	job.Ends(0)
	b.is("SELECT * FROM shop.t ORDER BY id", "2 1 a", "3 0 b", "4 0 c")

	// Without the right to have files flushed, a table that does not fsync cannot be acknowledged.
	b.db.SQL("DROP VIEW shop.t")
	b.db.SQL("CREATE TABLE shop.t (id Int32, v Nullable(String)) ENGINE ReplacingMergeTree ORDER BY id")
	b.Ends(b.line(as("bo", "shop"), start("q", pairs)...), 1, "fsync_after_insert", "SYSTEM SYNC FILE CACHE")

	// This comes last, as the embedded engine aborts after a failed login.
	if r := b.Ends(b.line(as("ana:hunter2", b.db.Name), negative...), 1, "ana"); strings.Contains(r.Stderr, "hunter2") {
		t.Errorf("the password shows: %s", r.Stderr)
	}
}
