// Command tr-map transforms a stream.
package main

import (
	"github.com/trpipe/trpipe/internal/transform"
	"github.com/trpipe/trpipe/internal/transform/mask"
)

func main() {
	transform.Main(
		mask.Definition(),
	)
}
