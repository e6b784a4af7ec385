package main

import "github.com/trpipe/trpipe/internal/servers"

func diffJobs() []job {
	// Each line gets the folder of our programs, the source and its copy.
	line := func(name, line string) contender {
		return contender{name, func(t *trial) entry {
			db := t.newClickHouse()
			t.run(t.data.reader(), db.writer())
			both := stage{"bash", "-c", line, servers.Binaries(), t.data.url(), db.server.URL(db.name)}
			return entry{
				run:   func() outcome { return t.run(both) },
				check: func() { t.data.expect(db.digest(t.data.tables)) },
			}
		}}
	}
	return []job{{name: "diff/orders", data: &orders, target: withinHalfAgain, contenders: []contender{
		line("trpipe", `exec "$0/tr-diff" <("$0/tr-read" pg "$1") <("$0/tr-read" ch "$2")`),
		line("reading both sides", `set -e -o pipefail; "$0/tr-read" pg "$1" | cat > /dev/null & "$0/tr-read" ch "$2" | cat > /dev/null; wait $!`),
	}}}
}
