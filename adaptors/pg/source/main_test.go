package source_test

import (
	"testing"

	"github.com/trpipe/trpipe/internal/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m) }
