package ch_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/trpipe/trpipe/internal/testbed"
)

const filteredUser = `<clickhouse><users_config>%s</users_config><quotas><default/></quotas><profiles><default/></profiles>
<users><default><password/><profile>default</profile><networks><ip>127.0.0.1</ip></networks></default>
<reader><password/><profile>default</profile><networks><ip>127.0.0.1</ip></networks><grants><query>GRANT SELECT ON shop.*</query></grants>
<databases><shop><tree><filter>id = 1</filter></tree><log><filter>id = 1</filter></log><open><filter>1</filter></open></shop></databases></reader></users>
<access_control_improvements><select_from_system_db_requires_grant>true</select_from_system_db_requires_grant></access_control_improvements></clickhouse>`

func TestRowPolicyThatTheUserCannotSeeStopsTheRead(t *testing.T) {
	t.Parallel()
	config := filepath.Join(t.TempDir(), "config.xml")
	testbed.Must(t, os.WriteFile(config, fmt.Appendf(nil, filteredUser, config), 0o600))
	db := testbed.OwnClickHouse(t, "--config-file", config)
	db.SQL("CREATE DATABASE shop ENGINE Atomic")
	for table, engine := range map[string]string{"tree": "ReplacingMergeTree ORDER BY id", "log": "Log", "open": "MergeTree ORDER BY id"} {
		db.SQL(fmt.Sprintf("CREATE TABLE shop.%s ENGINE %s AS SELECT toInt32(number) AS id FROM numbers(3)", table, engine))
	}
	sh := testbed.NewShell(t, fmt.Sprintf("TR_SOURCE=clickhouse://reader@127.0.0.1:%d/shop", db.Server.Port))
	for _, table := range []string{"tree", "log"} {
		sh.Ends("tr-read ch -t "+table+" | tr-write null", 1, "row policy", table)
	}
	testbed.Equal(t, sh.OK("tr-read ch -t open | tr-write file - | wc -l"), "3")
	testbed.Equal(t, sh.OK("tr-read ch --query 'SELECT * FROM tree' | tr-write file -"), `{"id":1}`)
}
