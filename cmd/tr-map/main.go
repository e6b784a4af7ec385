// Command tr-map transforms a stream.
package main

import (
	"github.com/trpipe/trpipe/internal/transform"
	"github.com/trpipe/trpipe/internal/transform/cast"
	"github.com/trpipe/trpipe/internal/transform/child"
	"github.com/trpipe/trpipe/internal/transform/compute"
	"github.com/trpipe/trpipe/internal/transform/flatten"
	"github.com/trpipe/trpipe/internal/transform/head"
	"github.com/trpipe/trpipe/internal/transform/js"
	"github.com/trpipe/trpipe/internal/transform/key"
	"github.com/trpipe/trpipe/internal/transform/mask"
	"github.com/trpipe/trpipe/internal/transform/meta"
	"github.com/trpipe/trpipe/internal/transform/project"
	"github.com/trpipe/trpipe/internal/transform/query"
	"github.com/trpipe/trpipe/internal/transform/remote"
	"github.com/trpipe/trpipe/internal/transform/rename"
	"github.com/trpipe/trpipe/internal/transform/route"
	"github.com/trpipe/trpipe/internal/transform/skip"
	"github.com/trpipe/trpipe/internal/transform/stats"
	"github.com/trpipe/trpipe/internal/transform/sub"
)

func main() {
	transform.Main(
		rename.Columns(),
		rename.Tables(),
		project.Hide(),
		project.Pick(),
		key.Definition(),
		cast.Definition(),
		sub.Definition(),
		flatten.Definition(),
		route.Definition(),
		compute.Filter(),
		compute.Set(),
		query.Definition(),
		mask.Definition(),
		skip.Definition(),
		meta.Definition(),
		head.Definition(),
		stats.Definition(),
		js.Definition(),
		child.Definition(),
		remote.Definition(),
	)
}
