package session

import "testing"

func TestNoPieceOfAPasswordBecomesAHost(t *testing.T) {
	for url, valid := range map[string]bool{
		"clickhouse://u:1234#x@127.0.0.1/db":                false,
		"clickhouse://u:1234?x@127.0.0.1/db":                false,
		"clickhouse://u:1234/x@127.0.0.1/db":                false,
		"clickhouse://u:p@ss/word@127.0.0.1/db":             false,
		"clickhouse://u:p@ss@127.0.0.1/db":                  true,
		"clickhouse://u:p@127.0.0.1/a%40b":                  true,
		"clickhouse://127.0.0.1/db?username=u&password=a@b": true,
	} {
		if _, err := parseURL(url); (err == nil) != valid {
			t.Errorf("%s: %v", url, err)
		}
	}
}
