package main

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/trpipe/trpipe/internal/servers"
)

// scene is the two servers, and a folder for the sidecar and the mask's secret.
type scene struct {
	ctx        context.Context
	postgres   *servers.Postgres
	clickHouse *servers.ClickHouse
	// target is the ClickHouse database that TR_TARGET names.
	target   string
	dir      string
	removals []func()
}

type step func() error

// play takes steps until one fails or the user interrupts.
func (s *scene) play(steps ...step) error {
	for _, next := range steps {
		if err := s.ctx.Err(); err != nil {
			return err
		}
		if err := next(); err != nil {
			return err
		}
	}
	return nil
}

func (s *scene) set() (err error) {
	if s.dir, err = os.MkdirTemp("", "trpipe-demo-"); err != nil {
		return err
	}
	s.removals = append(s.removals, func() { _ = os.RemoveAll(s.dir) })
	if s.postgres, err = servers.NewPostgres("pg"); err != nil {
		return err
	}
	s.removals = append(s.removals, s.postgres.Remove)
	if s.clickHouse, err = servers.NewClickHouse(); err != nil {
		return err
	}
	s.removals = append(s.removals, s.clickHouse.Remove)
	s.target = "shop"
	return s.play(s.postgres.Start, s.clickHouse.Start, s.stockShop)
}

func (s *scene) stockShop() error {
	_, err := s.postgres.SQL(s.postgres.URL("postgres", "postgres"),
		"CREATE ROLE shop LOGIN REPLICATION; CREATE DATABASE shop OWNER shop;\n\\connect shop shop\n"+shop)
	if err == nil {
		fmt.Printf("\n$ export %s\n", strings.Join(s.variables(), " "))
	}
	return err
}

func (s *scene) clear() {
	for _, remove := range slices.Backward(s.removals) {
		remove()
	}
	fmt.Println("\nThe servers and their data are removed.")
}

// variables are all that the command lines are told.
func (s *scene) variables() []string {
	return []string{
		"PGHOST=127.0.0.1", "PGPORT=" + strconv.Itoa(s.postgres.Port), "PGUSER=shop", "PGDATABASE=shop",
		"TR_TARGET=" + s.clickHouse.URL(s.target),
	}
}

func (s *scene) showPostgres(statement string) step {
	return func() error {
		rows, err := s.postgres.SQL(s.postgres.URL("shop", "shop"), statement, "-P", "format=aligned", "-P", "tuples_only=off", "-P", "footer=off")
		show("postgres", statement, rows)
		return err
	}
}

func (s *scene) showClickHouse(statement string) step {
	return func() error {
		rows, err := s.clickHouse.SQL(s.target, statement+` SETTINGS output_format_pretty_row_numbers = 0, output_format_pretty_color = 0,
			output_format_pretty_max_value_width = 16, output_format_decimal_trailing_zeros = 1 FORMAT PrettyCompactMonoBlock`)
		show("clickhouse", statement, rows)
		return err
	}
}

func show(server, statement, rows string) {
	fmt.Println(strings.TrimRight(fmt.Sprintf("\n%s> %s\n%s", server, statement, rows), "\n"))
}
