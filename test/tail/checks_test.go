package tail

import (
	"testing"

	"github.com/trpipe/trpipe/internal/testbed"
)

func TestSettingUpNeverBreaksTheApplication(t *testing.T) {
	onBothVersions(t, `CREATE TABLE good (id int PRIMARY KEY); CREATE TABLE nokey (v int); INSERT INTO nokey VALUES (1);
		CREATE TABLE deferred (id int PRIMARY KEY DEFERRABLE); INSERT INTO deferred VALUES (1), (2);
		CREATE UNLOGGED TABLE scratch (id int PRIMARY KEY); CREATE VIEW seen AS TABLE good`, func(p *pair) {
		for table, fix := range map[string]string{"nokey": "REPLICA IDENTITY FULL", "deferred": "REPLICA IDENTITY FULL", "scratch": "SET LOGGED", "seen": "tr-read"} {
			p.Ends("tr-tail pg --state s --once -t "+table+" | tr-write pg", 1, table, fix)
		}
		p.Ends(once, 1, "nokey", "deferred", "scratch", "--exclude")
		p.Ends("tr-tail pg --state s -t good --dry-run | tr-write pg", 0, "would copy public.good", "would create good")
		testbed.Equal(p.t, p.held(), "0|0")

		p.source.SQL("ALTER TABLE deferred REPLICA IDENTITY FULL")
		const line = "tr-tail pg --state s --once -t good -t deferred | tr-write pg"
		p.OK(line)
		p.source.SQL("UPDATE nokey SET v = 2; UPDATE deferred SET id = id + 1")
		p.OK(line)
		p.equal("deferred")
	})
}

func TestChecksNameTheirFixes(t *testing.T) {
	t.Parallel()
	p := pairFrom(t, testbed.OwnPostgres(t, "wal_level=replica"), `CREATE TABLE a (id int PRIMARY KEY)`)
	p.source.Admin("ALTER ROLE " + p.source.Name + " NOREPLICATION")
	p.Ends(once, 1, "ALTER SYSTEM SET wal_level = logical", "rds.logical_replication", "cloudsql.logical_decoding", "REPLICATION;", "rds_replication")
}

func TestGivenSlotAndPublication(t *testing.T) {
	onBothVersions(t, `CREATE TABLE a (id int PRIMARY KEY); CREATE TABLE b (id int PRIMARY KEY); INSERT INTO a VALUES (1)`, func(p *pair) {
		reader := p.source.Name + "_reader"
		p.source.Admin("CREATE ROLE " + reader + " LOGIN REPLICATION")
		p.Set("TR_SOURCE=" + p.source.Server.URL(reader, p.source.Name))
		p.Ends(once, 1, "CREATE PUBLICATION", "--publication")

		p.source.SQL(`CREATE PUBLICATION given FOR TABLE a; CREATE PUBLICATION partial FOR TABLE a WITH (publish = 'insert')`)
		p.source.SQL("SELECT pg_create_logical_replication_slot('" + reader + "', 'pgoutput')")
		line := "tr-tail pg --state s --once --slot " + reader + " --publication "
		p.Ends(line+"given | tr-write pg", 1, "GRANT SELECT")
		p.source.SQL("GRANT SELECT ON a, b TO " + reader + "; INSERT INTO a VALUES (2)")
		p.Ends(line+"partial | tr-write pg", 1, "publish = ")
		p.Ends(line+"given -t b | tr-write pg", 1, "ADD TABLE")

		p.OK(line + "given | tr-write pg")
		p.source.SQL("INSERT INTO a VALUES (3)")
		p.OK(line + "given | tr-write pg")
		p.equal("a")
		p.Ends("tr-state drop s", 0, "not made by trpipe")
		testbed.Equal(p.t, p.held(), "1|2")
	})
}

func TestLostSlotStopsUntilResync(t *testing.T) {
	t.Parallel()
	const drop = "SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots;"
	for name, lose := range map[string]string{
		"dropped":   drop,
		"made anew": "SELECT slot_name AS name FROM pg_replication_slots \\gset\n" + drop + "SELECT pg_create_logical_replication_slot(:'name', 'pgoutput')",
		"overrun":   "CREATE TABLE pg_temp.x (); SELECT pg_switch_wal(); SELECT pg_logical_emit_message(true, '', ''); SELECT pg_switch_wal(); SELECT pg_logical_emit_message(true, '', ''); CHECKPOINT",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := pairFrom(t, testbed.OwnPostgres(t, "max_slot_wal_keep_size=1MB"), `CREATE TABLE a (id int PRIMARY KEY); INSERT INTO a VALUES (1), (2)`)
			p.OK(once)
			saved := p.shown(".log_position")
			p.source.SQL("INSERT INTO a VALUES (5); DELETE FROM a WHERE id = 1")
			p.source.Await(slot("active"), "f")
			p.source.Admin(lose)
			p.Ends(once, 1, "trpipe_", saved, "tr-state resync s")
			p.OK("tr-state resync s")
			p.OK(once)
			p.equal("a")
			p.source.SQL("INSERT INTO a VALUES (6)")
			p.OK(once)
			p.equal("a")
			testbed.Equal(t, p.held(), "1|1")
		})
	}
}

func TestFailover(t *testing.T) {
	t.Parallel()
	start := func(t *testing.T) (*pair, *testbed.Postgres) {
		t.Parallel()
		p := pairFrom(t, testbed.OwnPostgres(t), `CREATE TABLE a (id int PRIMARY KEY)`)
		standby := p.source.Standby()
		p.OK(once)
		// The copy of the slot is kept only once the original has moved past where the standby began.
		testbed.Eventually(t, "t", func() string {
			p.source.Admin("SELECT pg_log_standby_snapshot()")
			p.OK(once)
			_, _ = standby.Server.SQL(standby.Server.URL("postgres", standby.Name), "SELECT pg_sync_replication_slots()")
			return standby.SQL(slot("synced"))
		})
		p.source.SQL("INSERT INTO a SELECT generate_series(1, 7)")
		standby.Await("SELECT count(*) FROM a", "7")
		return p, standby
	}
	t.Run("to a standby that has everything", func(t *testing.T) {
		p, standby := start(t)
		p.OK(once)
		end := p.source.SQL("SELECT pg_current_wal_lsn()")
		standby.Await("SELECT pg_last_wal_replay_lsn() >= '"+end+"'", "t")
		standby.Admin("SELECT pg_promote()")
		standby.SQL("INSERT INTO a VALUES (8)")
		p.OK("TR_SOURCE=" + standby.URL + "; " + once)
		testbed.Equal(t, p.target.SQL("SELECT count(*) FROM a"), "8")
	})
	t.Run("to one that is behind", func(t *testing.T) {
		p, standby := start(t)
		standby.Admin("ALTER SYSTEM SET primary_conninfo = ''; SELECT pg_reload_conf()")
		standby.Await("SELECT count(*) FROM pg_stat_wal_receiver", "0")
		p.source.SQL("INSERT INTO a SELECT generate_series(8, 10)")
		p.OK(once)
		standby.Admin("SELECT pg_promote(); CREATE TABLE pg_temp.filler AS SELECT generate_series(1, 1000); SELECT pg_switch_wal()")
		p.Ends("TR_SOURCE="+standby.URL+"; "+once, 1, "timeline 1", "timeline 2", "resync")
		p.OK("TR_SOURCE=" + standby.URL + "; tr-state resync s && " + once)
		testbed.Equal(t, p.target.SQL("SELECT count(*) FROM a"), "7")
	})
}

func TestStandbyAsTheSource(t *testing.T) {
	t.Parallel()
	p := pairFrom(t, testbed.OwnPostgres(t), `CREATE TABLE a (id int PRIMARY KEY); INSERT INTO a VALUES (1); CREATE PUBLICATION given FOR TABLE a`)
	standby := p.source.Standby()
	p.Set("TR_SOURCE=" + standby.URL)
	p.Ends(once, 1, "on the primary", "CREATE PUBLICATION")
	job := p.Start("tr-tail pg --state s --publication given | tr-write pg")
	testbed.Eventually(t, "following", func() string {
		p.source.Admin("SELECT pg_log_standby_snapshot()")
		return p.shown(".phase")
	})
	p.source.SQL("INSERT INTO a VALUES (2)")
	p.awaitEqual("a")
	job.Stop()
}
