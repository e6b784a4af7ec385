package source

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/trpipe/trpipe/adaptors"
	"github.com/trpipe/trpipe/adaptors/pg/session"
	"github.com/trpipe/trpipe/format"
	"github.com/trpipe/trpipe/internal/command"
	"github.com/trpipe/trpipe/internal/copier"
	"github.com/trpipe/trpipe/internal/fault"
	"github.com/trpipe/trpipe/internal/feed"
	"github.com/trpipe/trpipe/internal/names"
	"github.com/trpipe/trpipe/internal/sidecar"
)

// Reading is tr-read pg.
func Reading() *adaptors.Reading {
	return &adaptors.Reading{
		Part: command.Part{
			Summary: "PostgreSQL tables, views and queries",
			Guarantee: "Every table shows one moment, and every value is exact. It needs only the right to SELECT.\n" +
				"With --state a killed copy resumes by key, and is then no longer of one moment.",
			Examples: []string{
				"tr-read pg postgres://reader@localhost/shop -t orders -t 'order_*'",
				"tr-read pg -t orders --where \"created_at >= '2024-01-01'\" --columns id,amount",
				"tr-read pg --query 'totals:SELECT status, sum(amount) FROM orders GROUP BY 1' --key status",
			},
			Flags: adaptors.QueryFlags(),
		},
		Run: read,
	}
}

type reader struct {
	config   adaptors.ReadConfig
	out      *feed.Feed
	snapshot *snapshot
	source   format.Endpoint
	point    sidecar.Point
}

func read(ctx context.Context, config adaptors.ReadConfig, out *feed.Feed) error {
	server, err := session.Parse(config.URL, config.Name)
	if err != nil {
		return err
	}
	r := &reader{config: config, out: out}
	var scans []*scan
	for tries := 1; ; tries++ {
		if r.snapshot, err = openSnapshot(ctx, server, "", config.Jobs); err != nil {
			return err
		}
		if scans, err = r.plan(ctx); err == nil {
			break
		}
		if r.snapshot.close(); !errors.Is(err, errMoved) || tries == 5 {
			return err
		}
	}
	defer r.snapshot.close()
	if err := out.Start(r.source, server.Address()); err != nil {
		return err
	}
	return r.copy(ctx, scans)
}

// plan checks and locks everything that is to be read.
func (r *reader) plan(ctx context.Context) (scans []*scan, err error) {
	if r.source, err = r.snapshot.leader.Endpoint(ctx); err != nil {
		return nil, err
	}
	queries, err := r.config.Queries()
	if err != nil {
		return nil, err
	}
	if len(queries) > 0 {
		scans, err = r.planQueries(ctx, queries)
	} else {
		scans, err = r.planRelations(ctx)
	}
	if err != nil {
		return nil, err
	}
	keys := r.config.Call.Option("key")
	var tables []*format.Table
	for _, s := range scans {
		s.stream.Origin, tables = origin(r.source, s.from, s.condition), append(tables, s.stream)
		if err := errors.Join(s.checkCondition(ctx, r.snapshot.leader), names.SetKey(s.stream, names.List(keys.One(s.stream)))); err != nil {
			return nil, err
		}
	}
	return scans, keys.Check(tables)
}

func (r *reader) planRelations(ctx context.Context) ([]*scan, error) {
	conn, selection := r.snapshot.leader, &r.config.Selection
	all, err := listRelations(ctx, conn)
	if err != nil {
		return nil, err
	}
	chosen, err := choose(all, selection, r.source.Schema)
	if err != nil {
		return nil, err
	}
	if chosen, err = describe(ctx, conn, chosen); err != nil {
		return nil, err
	}
	if err := selection.Check(headings(all), headings(chosen)); err != nil {
		return nil, err
	}
	if len(chosen) == 0 {
		return nil, fault.Usage("there is no table to read in database %q", r.source.Database)
	}
	if err := checkLogged(ctx, conn, chosen); err != nil {
		return nil, err
	}
	scans := make([]*scan, len(chosen))
	for i, relation := range chosen {
		stream, err := selection.Project(relation.table(false))
		if err == nil {
			err = checkReadable(relation, stream.Names(), conn.Config().User)
		}
		if err != nil {
			return nil, err
		}
		scans[i] = newScan(relation, stream, selection.Condition(stream))
	}
	if err := r.snapshot.lock(ctx, chosen); err != nil {
		return nil, err
	}
	if err := r.snapshot.measure(ctx, chosen); err != nil {
		return nil, err
	}
	for _, s := range scans {
		s.stream.Rows = s.relation.rows()
	}
	return scans, nil
}

// identity is what must be the same for a copy to resume.
func (s *scan) identity() json.RawMessage {
	parts := append([]string{s.stream.Origin}, s.stream.Key...)
	for _, f := range s.stream.Fields {
		parts = append(parts, f.Name, f.Native)
	}
	identity, _ := json.Marshal(names.Digest(parts...)) // a plain string
	return identity
}

// resume decides where each table starts, and records that before the writer hears of it.
func (r *reader) resume(scans []*scan) error {
	before := r.out.Durable()
	r.point = sidecar.Point{Resyncs: before.Resyncs, Tables: map[string]sidecar.Table{}}
	requests := r.out.Resyncs(before)
	var resumed []string
	for _, s := range scans {
		name := s.stream.String()
		state := before.Tables[name]
		requested := slices.ContainsFunc(requests, func(request sidecar.Resync) bool { return request.Table == "" || request.Table == name })
		if (state.Phase == sidecar.Copying || state.Phase == sidecar.Copied) && !requested && string(state.Shape) == string(s.identity()) {
			s.stream.Copy, resumed = &format.Copy{ID: state.Copy, Resumed: true}, append(resumed, name)
		} else {
			s.stream.Copy = &format.Copy{ID: names.NewID()}
			state = sidecar.Table{Phase: sidecar.Waiting, Copy: s.stream.Copy.ID, Shape: s.identity()}
		}
		r.point.Tables[name] = state
	}
	for _, request := range requests {
		r.point.Resyncs = request.Number
	}
	if len(resumed) > 0 {
		r.config.Warn("resuming the copy of %s: the result is no longer one snapshot, and lacks changes to the rows copied before", listSome(resumed))
	}
	return r.out.Save(r.current())
}

func listSome(items []string) string {
	if len(items) > 5 {
		items = append(items[:4:4], "others")
	}
	return strings.Join(items, ", ")
}

func (r *reader) current() sidecar.Point {
	p := r.point
	p.Tables = maps.Clone(p.Tables)
	return p
}

func (r *reader) copy(ctx context.Context, scans []*scan) error {
	if err := r.resume(scans); err != nil {
		return err
	}
	var streams []*format.Table
	for _, s := range scans {
		streams = append(streams, s.stream)
	}
	if err := r.out.Schema(streams...); err != nil || r.config.DryRun {
		return err
	}
	job, asOf := copier.Copy{Out: r.out, Jobs: r.config.Jobs}, time.Now()
	if r.out.Pipeline() != "" {
		job.Checkpoint = func() error { return r.out.Checkpoint(r.current()) }
	}
	var tables []copier.Table
	for _, s := range scans {
		if r.point.Tables[s.stream.String()].Phase != sidecar.Copied {
			tables = append(tables, r.copierTable(s))
		} else if err := r.out.TableDone(s.stream); err != nil {
			return err
		}
	}
	if err := job.Run(ctx, tables); err != nil {
		return err
	}
	for name := range r.point.Tables {
		r.point.Tables[name] = sidecar.Table{Phase: sidecar.Done}
	}
	r.point.AsOf = asOf
	r.out.Finished(r.point)
	return nil
}

func (r *reader) copierTable(s *scan) copier.Table {
	state := r.point.Tables[s.stream.String()]
	return copier.Table{
		Stream: s.stream,
		Split: func(ctx context.Context) ([]copier.Part, error) {
			if r.out.Pipeline() == "" || len(s.stream.Key) == 0 {
				return s.splitByPage(r.snapshot, false), nil
			}
			bounds, err := s.sampleBounds(ctx, r.snapshot, state.After)
			return s.splitByKey(r.snapshot, state.After, bounds), err
		},
		Reached: func(key []string, done bool) {
			if state.Phase, state.After = sidecar.Copying, key; done {
				state.Phase = sidecar.Copied
			}
			r.point.Tables[s.stream.String()] = state
		},
	}
}
