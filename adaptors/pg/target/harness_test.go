package target_test

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/trpipe/trpipe/format"
	"github.com/trpipe/trpipe/internal/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m) }

// scene is a target database, and a shell whose tr-write pg reaches it.
type scene struct {
	*testbed.Shell
	db *testbed.Postgres
	t  *testing.T
}

func newScene(t *testing.T, setup string) *scene { return sceneOn(t, testbed.NewPostgres(t), setup) }

func sceneOn(t *testing.T, db *testbed.Postgres, setup string) *scene {
	t.Parallel()
	db.SQL(setup)
	s := &scene{Shell: testbed.NewShell(t, "TR_TARGET="+db.URL), db: db, t: t}
	s.UseClientsOf(db)
	return s
}

// onBoth runs a test on the newest and the oldest server.
func onBoth(t *testing.T, setup string, test func(*scene)) {
	t.Parallel()
	t.Run("18", func(t *testing.T) { test(newScene(t, setup)) })
	t.Run("15", func(t *testing.T) { test(sceneOn(t, testbed.NewPostgres15(t), setup)) })
}

func (s *scene) expect(query, want string) {
	s.t.Helper()
	testbed.Equal(s.t, strings.ReplaceAll(s.db.SQL(query), "\n", " "), want)
}

const loadTables = `SELECT count(*) FROM pg_class WHERE relkind = 'r' AND relname LIKE '\_trpipe\_load%'`

// write sends a whole stream, which must be taken without a word.
func (s *scene) write(st *stream, flags ...string) {
	s.t.Helper()
	s.OK(s.command(st.end(), flags))
}

// refuses sends a whole stream, which must stop the writer.
func (s *scene) refuses(st *stream, mentions ...string) {
	s.t.Helper()
	s.Ends(s.command(st.end(), nil), 1, mentions...)
}

// cut sends a stream that lacks its end.
func (s *scene) cut(st *stream) {
	s.t.Helper()
	s.Ends(s.command(st, nil), 75, "without an end frame")
}

func (s *scene) command(st *stream, flags []string) string {
	s.Write("stream", st.text.String())
	return "tr-write pg " + strings.Join(flags, " ") + " < stream"
}

// live starts a writer, and returns a way to send it what a stream has gained.
func (s *scene) live(st *stream) (*testbed.Job, func()) {
	path := filepath.Join(s.Dir, "fifo")
	testbed.Must(s.t, syscall.Mkfifo(path, 0o600))
	job := s.Start("tr-write pg < fifo")
	pipe, err := os.OpenFile(path, os.O_WRONLY, 0)
	testbed.Must(s.t, err)
	s.t.Cleanup(func() { _ = pipe.Close() })
	return job, func() {
		_, err := io.WriteString(pipe, st.text.String())
		testbed.Must(s.t, err)
		st.text.Reset()
	}
}

// stream builds the text form. Rows are JSON objects' insides, with ' for ".
type stream struct {
	text        strings.Builder
	commit      uint64
	ordinal     uint32
	checkpoints int
}

func newStream(header string) *stream {
	st := &stream{commit: 1}
	return st.line(`{'frame':'header','version':1,` + header + `}`)
}

// once starts a stream without a pipeline, and tail a pipeline's stream after a transaction.
func once(system string) *stream { return newStream(`'source':{'system':'` + system + `'}`) }

func tail(after uint64) *stream {
	st := newStream(`'source':{'system':'pg','schema':'public'},'pipeline':'p1','follows':true`)
	st.commit = after + 1
	return st
}

func (st *stream) line(text string) *stream {
	st.text.WriteString(strings.ReplaceAll(text, "'", `"`) + "\n")
	return st
}

// shape describes a table. Columns are "name type", with * before a key's name.
func shape(name string, columns ...string) *format.Table {
	t := &format.Table{Name: name, Origin: "origin of " + name}
	for i, c := range columns {
		name, spelling, _ := strings.Cut(c, " ")
		typ, err := format.ParseType(spelling)
		if err != nil {
			panic(err)
		}
		name, inKey := strings.CutPrefix(name, "*")
		if t.Fields = append(t.Fields, format.Field{Name: name, Type: typ, Nullable: !inKey, ID: i + 1}); inKey {
			t.Key = append(t.Key, name)
		}
	}
	return t
}

func copying(t *format.Table, id string) *format.Table {
	t = t.Clone()
	t.Copy = &format.Copy{ID: id}
	return t
}

func (st *stream) schema(tables ...*format.Table) *stream {
	text, err := json.Marshal(tables)
	if err != nil {
		panic(err)
	}
	fmt.Fprintf(&st.text, `{"frame":"schema","tables":%s}`+"\n", text)
	return st
}

func (st *stream) copy(table string, rows ...string) *stream {
	for _, row := range rows {
		st.line(`{'op':'insert','copy':true,'table':'` + table + `','row':{` + row + `}}`)
	}
	return st
}

func (st *stream) consistent(tables ...string) *stream {
	for _, table := range tables {
		st.line(`{'frame':'table_done','table':'` + table + `'}`)
	}
	return st.line(`{'frame':'consistent'}`).checkpoint()
}

func (st *stream) position() format.Position {
	return format.Position{Epoch: 1, Commit: st.commit, Ordinal: st.ordinal}
}

func (st *stream) change(op, table, rest string) *stream {
	st.ordinal++
	return st.line(fmt.Sprintf(`{'op':'%s','table':'%s','position':'%s'%s}`, op, table, st.position(), rest))
}

func (st *stream) insert(table, row string) *stream {
	return st.change("insert", table, `,'row':{`+row+`}`)
}

func (st *stream) update(table, old, row string, unchanged ...string) *stream {
	rest := `,'row':{` + row + `},'old':{` + old + `}`
	if len(unchanged) > 0 {
		rest += `,'unchanged':['` + strings.Join(unchanged, "','") + `']`
	}
	return st.change("update", table, rest)
}

func (st *stream) delete(table, old string) *stream {
	return st.change("delete", table, `,'old':{`+old+`}`)
}

func (st *stream) truncate(table string) *stream { return st.change("truncate", table, "") }

func (st *stream) checkpoint() *stream {
	st.checkpoints++
	st.line(fmt.Sprintf(`{'frame':'checkpoint','number':%d,'position':'%s'}`, st.checkpoints, st.position()))
	st.commit, st.ordinal = st.commit+1, 0
	return st
}

// end closes the stream, after a checkpoint for any changes that lack one.
func (st *stream) end() *stream {
	if st.ordinal > 0 {
		st.checkpoint()
	}
	return st.line(fmt.Sprintf(`{'frame':'end','complete':true,'number':%d}`, st.checkpoints+1))
}
