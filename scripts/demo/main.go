// Command demo copies a small shop from a throwaway PostgreSQL to a throwaway
// ClickHouse with its text masked, and then follows a live change.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"
)

const shop = `
CREATE TYPE status AS ENUM ('new', 'paid', 'shipped');
CREATE TABLE customers (id integer PRIMARY KEY, name text NOT NULL, email text NOT NULL, joined date NOT NULL);
CREATE TABLE orders (id bigint PRIMARY KEY, customer_id integer NOT NULL REFERENCES customers, status status NOT NULL, amount numeric(12, 2) NOT NULL);
INSERT INTO customers VALUES (1, 'Ana', 'ana@example.com', '2024-02-29'), (2, 'Bo', 'bo@example.com', '2024-06-01'), (3, 'Cy', 'cy@example.com', '2025-01-15');
INSERT INTO orders SELECT i, 1 + i % 3, (enum_range(NULL::status))[1 + i % 7 % 3], i % 9973 / 100.0 FROM generate_series(1, 100000) AS i;`

const (
	copyLine = "tr-read pg | tr-map mask | tr-write ch"
	tailLine = "tr-tail pg --state shop.state | tr-map mask email | tr-write ch"

	customers = "SELECT * FROM customers ORDER BY id"
	totals    = "SELECT count(*) AS orders, sum(amount) AS amount FROM orders"
	change    = "UPDATE customers SET name = 'Ana Lima' WHERE id = 1"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	// Dying on a closed stdout would leave the servers' data behind.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	err := run(ctx)
	if ctx.Err() != nil {
		err = errors.New("interrupted")
	}
	if stop(); err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context) error {
	fmt.Println("Starting throwaway PostgreSQL and ClickHouse servers on loopback.")
	s := &scene{ctx: ctx}
	defer s.clear()
	return s.play(s.set, s.showCopy, s.showLiveChange)
}

func (s *scene) showCopy() error {
	return s.play(
		s.showPostgres(customers), s.showPostgres(totals),
		func() error {
			fmt.Println("\nOne consistent copy, with all free text masked:")
			return s.run(copyLine)
		},
		s.showClickHouse(customers), s.showClickHouse(totals),
	)
}

func (s *scene) showLiveChange() error {
	fmt.Println("\nNow into a second database: a copy and then every change, with only the emails masked:")
	s.target = "live"
	fmt.Printf("\n$ export TR_TARGET=%s\n", s.clickHouse.URL(s.target))
	tail, err := s.start(tailLine)
	if err != nil {
		return err
	}
	defer tail.kill()
	var changedAt time.Time
	return s.play(
		s.awaitName(tail, "Ana"), s.showClickHouse(customers),
		func() error { changedAt = time.Now(); return s.showPostgres(change)() },
		s.awaitName(tail, "Ana Lima"),
		func() error {
			fmt.Printf("\nThe change arrived after %.1f seconds.\n", time.Since(changedAt).Seconds())
			return nil
		},
		s.showClickHouse(customers),
		tail.stop,
		func() error { return s.run("tr-state drop shop.state") },
	)
}

// awaitName waits until ClickHouse shows a name for the first customer. Until then the table may be missing.
func (s *scene) awaitName(tail *job, want string) step {
	return func() error {
		ctx, cancel := context.WithTimeout(s.ctx, 2*time.Minute)
		defer cancel()
		for {
			if name, _ := s.clickHouse.SQL(s.target, "SELECT name FROM customers WHERE id = 1"); name == want {
				return nil
			}
			select {
			case <-tail.ended:
				return errors.Join(errors.New("the pipeline ended early"), tail.err)
			case <-ctx.Done():
				return fmt.Errorf("%s did not reach ClickHouse: %w", want, ctx.Err())
			case <-time.After(50 * time.Millisecond):
			}
		}
	}
}
