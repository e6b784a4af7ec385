package main

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"
)

// peakMemory returns the most bytes that a process has had resident, or 0 once it has ended.
func peakMemory(pid int) int64 {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	var kibibytes int64
	_, _ = fmt.Sscan(rest, &kibibytes)
	return kibibytes << 10
}

// cpuTime returns a running process's user and system time.
func cpuTime(pid int) time.Duration {
	const tick, userField, systemField = 10 * time.Millisecond, 11, 12
	stat := string(mustGet(os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))))
	fields := strings.Fields(stat[strings.LastIndexByte(stat, ')')+1:])
	return tick * time.Duration(mustGet(strconv.Atoi(fields[userField]))+mustGet(strconv.Atoi(fields[systemField])))
}
