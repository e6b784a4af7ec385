package source

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"

	"github.com/jackc/pglogrepl"

	"github.com/trpipe/trpipe/adaptors"
	"github.com/trpipe/trpipe/adaptors/pg/session"
	"github.com/trpipe/trpipe/internal/sidecar"
)

// Holder looks after a tail's slot and publication.
type Holder struct{}

func reach(ctx context.Context, url string, state *sidecar.State) (conn *session.Conn, h holding, err error) {
	if err := json.Unmarshal(state.Point.Holding, &h); err != nil {
		return nil, h, fmt.Errorf("the sidecar is damaged: %w", err)
	}
	server, err := session.Parse(cmp.Or(url, state.Address), "tr-state")
	if err != nil {
		return nil, h, err
	}
	if conn, err = server.Connect(ctx, map[string]string{"default_transaction_read_only": "off"}); err != nil {
		return nil, h, err
	}
	source, err := conn.Endpoint(ctx)
	if err == nil && (source.Server != state.Source.Server || source.Database != state.Source.Database) {
		err = fmt.Errorf("the sidecar is for %s, and %s leads to %s", state.Source, server.Address(), source)
	}
	if err != nil {
		conn.Hangup()
	}
	return conn, h, err
}

// Held implements adaptors.Holder.
func (Holder) Held(ctx context.Context, url string, state *sidecar.State) (adaptors.Held, error) {
	conn, h, err := reach(ctx, url, state)
	if err != nil {
		return adaptors.Held{}, err
	}
	defer conn.Hangup()
	s, err := loadSlot(ctx, conn, h.Slot)
	if err != nil {
		return adaptors.Held{}, err
	}
	token, _ := pglogrepl.ParseLSN(state.Point.Token) // 0 before there is one
	held := adaptors.Held{Name: "replication slot " + h.Slot, Lost: token != 0 && (!s.exists || s.lost)}
	if !s.exists || s.lost {
		return held, nil
	}
	var end pglogrepl.LSN
	err = conn.QueryRow(ctx, `SELECT (`+flushedLSN+`)::text`).Scan(&end)
	held.LogBytes, held.BehindBytes = max(int64(end-s.restart), 0), max(int64(end-max(token, s.confirmed)), 0)
	return held, session.Explain(err)
}

// Release implements adaptors.Holder. A slot or a publication that the user made stays.
func (Holder) Release(ctx context.Context, url string, state *sidecar.State, dryRun bool) (released, kept []string, err error) {
	conn, h, err := reach(ctx, url, state)
	if err != nil {
		return nil, nil, err
	}
	defer conn.Hangup()
	for _, item := range []struct {
		name string
		own  bool
	}{{"replication slot " + h.Slot, h.OwnSlot}, {"publication " + h.Publication, h.OwnPublication}} {
		if item.own {
			released = append(released, item.name)
		} else {
			kept = append(kept, item.name)
		}
	}
	if dryRun {
		return released, kept, nil
	}
	return released, kept, release(ctx, conn, h)
}

// release drops what we made.
func release(ctx context.Context, conn *session.Conn, h holding) error {
	if h.OwnSlot {
		if err := dropSlot(ctx, conn, h.Slot); err != nil {
			return err
		}
	}
	if h.OwnPublication {
		return conn.Run(ctx, "DROP PUBLICATION IF EXISTS "+session.Ident(h.Publication))
	}
	return nil
}
