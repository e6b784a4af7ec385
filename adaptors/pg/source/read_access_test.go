package source_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/trpipe/trpipe/internal/servers"
	"github.com/trpipe/trpipe/internal/testbed"
)

// asReader makes the shell use a new role that can only log in, and returns its name.
func (s *readScene) asReader() string {
	role := s.db.Name + "_reader"
	s.db.Admin(fmt.Sprintf("CREATE ROLE %s LOGIN; ALTER ROLE %[1]s SET default_transaction_read_only = on", role))
	s.Set("TR_SOURCE=" + s.db.Server.URL(role, s.db.Name))
	return role
}

func TestReadWithFewRights(t *testing.T) {
	readOnBoth(t, `
		CREATE TABLE open (id serial PRIMARY KEY); INSERT INTO open DEFAULT VALUES;
		CREATE TABLE part (id int PRIMARY KEY, secret text); INSERT INTO part VALUES (2, 's');
		CREATE TABLE split (id int) PARTITION BY LIST (id); CREATE TABLE split1 PARTITION OF split DEFAULT; INSERT INTO split VALUES (3);
		CREATE SCHEMA shut; CREATE TABLE shut.t (id int);
		CREATE TABLE guarded (id int); INSERT INTO guarded VALUES (4), (5);
		ALTER TABLE guarded ENABLE ROW LEVEL SECURITY; CREATE POLICY few ON guarded USING (id = 4);
		CREATE VIEW through WITH (security_invoker) AS TABLE guarded`, func(s *readScene) {
		s.rows("-t guarded", "guarded=4 guarded=5")
		role := s.asReader()
		s.db.SQL("GRANT SELECT ON open, split, guarded, through, shut.t TO " + role + "; GRANT SELECT (id) ON part TO " + role)
		s.rows("-t open -t split -t part --columns id", "open=1 part=2 split=3")
		s.refuses("-t part", 1, "public.part.secret", "GRANT", "--columns")
		s.refuses("-t shut.t", 1, "GRANT USAGE ON SCHEMA")
		s.refuses("-t guarded", 1, "public.guarded", "BYPASSRLS")
		s.refuses("-t through", 1, "row-level security")
		s.refuses("--query 'TABLE guarded'", 1, "row-level security")
		s.refuses("-t guarded "+s.forceRowSecurity(), 1, "NO FORCE ROW LEVEL SECURITY")
		s.db.Admin("ALTER ROLE " + role + " BYPASSRLS")
		s.rows("-t guarded", "guarded=4 guarded=5")
	})
}

// forceRowSecurity holds the owner to the policy too, and returns the owner's URL.
func (s *readScene) forceRowSecurity() string {
	s.db.SQL("ALTER TABLE guarded FORCE ROW LEVEL SECURITY")
	return s.db.URL
}

func TestReadOutlastsTheServersTimeouts(t *testing.T) {
	readOnBoth(t, `CREATE VIEW slow AS SELECT 1 AS n FROM pg_sleep(1.2)`, func(s *readScene) {
		s.db.Admin(`SELECT format('ALTER ROLE ` + s.db.Name + ` SET %s = 500', name) FROM pg_settings
			WHERE name IN ('statement_timeout', 'transaction_timeout', 'idle_in_transaction_session_timeout', 'idle_session_timeout', 'lock_timeout') \gexec`)
		s.rows("-t slow", "slow=1")
	})
}

func TestReadFromAStandby(t *testing.T) {
	readOnBoth(t, "", func(s *readScene) {
		// A base backup of the shared server would copy every other test's database.
		kind := "pg"
		if strings.HasSuffix(s.t.Name(), "oldest") {
			kind = "pg15"
		}
		start := func(prepare func(*servers.Postgres)) *servers.Postgres {
			server, err := servers.NewPostgres(kind, "fsync=off")
			testbed.Must(s.t, err)
			s.t.Cleanup(server.Remove)
			prepare(server)
			testbed.Must(s.t, server.Start())
			return server
		}
		primary := testbed.PostgresOn(s.t, start(func(*servers.Postgres) {}))
		primary.SQL("CREATE TABLE t (id serial PRIMARY KEY); INSERT INTO t DEFAULT VALUES; CREATE UNLOGGED TABLE u (id serial)")
		standby := start(func(server *servers.Postgres) {
			s.OK(fmt.Sprintf("%s/pg_basebackup -R -N -c fast -d %s -D %s/data", server.Bin, primary.Server.URL("postgres", "postgres"), server.Dir))
		})
		url := standby.URL(primary.Name, primary.Name)
		s.rows(url+" -t t -j 2", "t=1")
		s.refuses(url, 1, "public.u", "--exclude")
		s.Ends("tr-read pg -t t "+url+" | tr-write pg "+primary.URL, 2, "onto itself")
	})
}

func TestReadOverTLSWithAPassword(t *testing.T) {
	t.Parallel()
	const password = "hunter2-s3cret"
	s := readSceneOn(t, testbed.OwnPostgres(t), "CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)")
	data := filepath.Join(s.db.Server.Dir, "data")
	for _, name := range []string{"server", "other"} {
		s.Ends("openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN="+name+
			" -addext subjectAltName=IP:127.0.0.1 -keyout "+name+".key -out "+name+".crt", 0)
	}
	s.OK(fmt.Sprintf(`cp server.* %s && chown "$(ls -nd %[1]s | awk '{print $3}')" %[1]s/server.*`, data))
	rules := "host all postgres 127.0.0.1/32 trust\nhostssl all all 127.0.0.1/32 scram-sha-256\n"
	testbed.Must(t, os.WriteFile(filepath.Join(data, "pg_hba.conf"), []byte(rules), 0o600))
	s.db.Admin("ALTER ROLE " + s.db.Name + " PASSWORD '" + password + "'; ALTER SYSTEM SET ssl = on; SELECT pg_reload_conf()")
	testbed.Eventually(t, "on", func() string { return s.db.Admin("SHOW ssl") })

	url := strings.Replace(s.db.URL, "@", ":"+password+"@", 1)
	s.rows("'"+url+"?sslmode=verify-full&sslrootcert=server.crt'", "t=1")
	s.Write(".pgpass", "*:*:*:*:"+password+"\n")
	s.rows("", "t=1")
	closed, err := servers.FreePort()
	testbed.Must(t, err)
	for args, code := range map[string]int{
		"pg '" + url + "' -v --state state":                          0,
		"pg '" + s.db.URL + "?password=" + password + "' --dry-run":  0,
		"pg '" + url + "?sslmode=verify-full&sslrootcert=other.crt'": 1,
		"pg '" + url + "?sslmode=disable'":                           1,
		"pg '" + url + "nosuch'":                                     1,
		"pg '" + strings.Replace(url, "@", "x@", 1) + "'":            1,
		"pg '" + url + "?sslmode=odd'":                               2,
		"pg '" + strings.Replace(url, "@", "%zz@", 1) + "'":          2,
		"pg '" + url + "' '" + url + "'":                             2,
		"pg \"host=127.0.0.1 port=x password='" + password + "\"":    2,
		"'" + url + "'": 2,
		fmt.Sprintf("pg postgres://u:%s@127.0.0.1:%d", password, closed): 75,
	} {
		r := s.Ends("tr-read "+args+" | tr-write file out.tr.jsonl --mode replace", code)
		if shown := r.Stderr + s.Run("cat out.tr.jsonl state").Stdout; strings.Contains(shown, "hunter2") {
			t.Errorf("tr-read %s shows the password:\n%s", args, shown)
		}
	}
}
