package main

import (
	"cmp"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"time"
)

const rowFormat = "%-36s %8s %15s %6s %11s %7s  %-12s %s"

func printRow(cells ...any) { fmt.Println(strings.TrimRight(fmt.Sprintf(rowFormat, cells...), " ")) }

func printHeading(l *lab) {
	fmt.Printf("PostgreSQL %s, ClickHouse %s, %d cores; scale %g, median of %d.\n",
		pgDatabase{l.source, "postgres"}.sql("SHOW server_version"), chDatabase{l.clickHouse, "system"}.sql("SELECT version()"),
		runtime.NumCPU(), l.scale, l.runs)
	fmt.Print(`Every result is checked against the source. The ratio is the best peer's time over ours.
CPU and memory (each stage's highest in any run) leave the servers out.
Our times include making the tables and syncing them to disk; the peers' ClickHouse inserts, files and subscriptions do not sync.

`)
	printRow("", "wall s", "range", "ratio", "target", "CPU s", "peak MB", "")
}

func printResults(j job, outcomes [][]outcome) {
	fmt.Println(j.name)
	var peers []time.Duration
	for _, runs := range outcomes[1:] {
		peers = append(peers, median(runs, wallOf))
	}
	for i, runs := range outcomes {
		wall, walls := median(runs, wallOf), sorted(runs, wallOf)
		ratio, target, cpu := "", "", ""
		if i == 0 && len(peers) > 0 {
			ratio, target = verdict(float64(slices.Min(peers))/float64(wall), j.target)
		}
		if len(runs[0].peaks) > 0 {
			cpu = seconds(median(runs, func(o outcome) time.Duration { return o.cpu }))
		}
		printRow("  "+j.contenders[i].name, seconds(wall), seconds(walls[0])+"-"+seconds(walls[len(walls)-1]), ratio, target, cpu, peaks(runs), notes(runs))
	}
	fmt.Println()
}

func verdict(ratio, target float64) (ratioCell, targetCell string) {
	if target > 0 && ratio >= target {
		targetCell = fmt.Sprintf("%.2fx met", target)
	} else if target > 0 {
		targetCell = fmt.Sprintf("%.2fx MISSED", target)
	}
	return fmt.Sprintf("%.2fx", ratio), targetCell
}

func seconds(d time.Duration) string {
	if d < 100*time.Millisecond {
		return fmt.Sprintf("%.4f", d.Seconds())
	}
	return fmt.Sprintf("%.2f", d.Seconds())
}

func peaks(runs []outcome) string {
	var cells []string
	for i := range runs[0].peaks {
		highest := slices.Max(sorted(runs, func(o outcome) int64 { return o.peaks[i] }))
		cells = append(cells, fmt.Sprintf("%.0f", float64(highest)/1e6))
	}
	return strings.Join(cells, "|")
}

func notes(runs []outcome) string {
	var cells []string
	for i, n := range runs[0].notes {
		cells = append(cells, fmt.Sprintf(n.format, median(runs, func(o outcome) float64 { return o.notes[i].value })))
	}
	return strings.Join(cells, ", ")
}

func wallOf(o outcome) time.Duration { return o.wall }

func sorted[T cmp.Ordered](runs []outcome, figure func(outcome) T) (figures []T) {
	for _, o := range runs {
		figures = append(figures, figure(o))
	}
	slices.Sort(figures)
	return figures
}

func median[T time.Duration | float64](runs []outcome, figure func(outcome) T) T {
	figures := sorted(runs, figure)
	return (figures[(len(figures)-1)/2] + figures[len(figures)/2]) / 2
}
