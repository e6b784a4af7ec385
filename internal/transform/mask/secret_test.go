package mask_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/trpipe/trpipe/internal/testbed"
)

func givenOneValue(t *testing.T) *testbed.Shell {
	return given(t, schema(table("t", "", "v text")), insert("t", `{"v":"a"}`))
}

func maskedUnder(t *testing.T, key string) string {
	return insert("t", fmt.Sprintf(`{"v":%q}`, hmacUnder(t, key, "a")))
}

func TestTheFileBeatsTheVariableAndLosesItsNewline(t *testing.T) {
	sh := givenOneValue(t)
	for _, ending := range []string{"", "\n", "\r\n"} {
		sh.Write("key", " from a file "+ending)
		mask(t, sh, "--secret-file key").wantChanges(t, maskedUnder(t, " from a file "))
	}
}

func TestAnEmptyOrMissingSecretIsRefused(t *testing.T) {
	sh := givenOneValue(t)
	sh.Write("empty", "\n")
	sh.Ends("TR_MASK_KEY= tr-map mask < in", 2, "TR_MASK_KEY is set but empty")
	sh.Ends("tr-map mask --secret-file empty < in", 2, "empty is empty")
	sh.Ends("tr-map mask --secret-file missing < in", 2, "missing")
	sh.Ends("tr-map mask --secret-file '' < in", 2, "--secret-file")
	sh.Ends("unset TR_MASK_KEY HOME XDG_CONFIG_HOME; tr-map mask < in", 1, "set TR_MASK_KEY")
}

func TestASecretIsMadeOnce(t *testing.T) {
	sh := givenOneValue(t)
	sh.Ends("unset TR_MASK_KEY; tr-map mask --dry-run < in", 0, "would make a secret")
	testbed.Equal(t, sh.OK("find . -name 'mask.key*'"), "")

	sh.OK("unset TR_MASK_KEY; for i in 1 2 3 4 5 6 7 8; do tr-map mask --text < in > out$i & done; wait")
	path := sh.OK("find . -name 'mask.key*' -perm 600")
	key := strings.TrimSpace(sh.Read(path))
	for i := 1; i <= 8; i++ {
		parse(t, sh.Read(fmt.Sprint("out", i))).wantChanges(t, maskedUnder(t, key))
	}
	wantNoTrace(t, sh.Ends("unset TR_MASK_KEY; tr-map mask -v < in", 0, "the secret is in"), key)

	sh.Write(path, "")
	sh.Ends("unset TR_MASK_KEY; tr-map mask < in", 1, "is empty")
}
