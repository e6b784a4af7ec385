package testbed

import (
	"fmt"
	"os"
	"strings"
	"syscall"
)

// Kill ends every process of the job with SIGKILL, and waits for that.
func (j *Job) Kill() {
	j.Signal(syscall.SIGKILL)
	j.Wait()
}

// PeakMemory returns the most bytes that the job's running process with a name has had resident.
func (j *Job) PeakMemory(name string) (bytes int64) {
	j.t.Helper()
	pids := j.Pids(name)
	if len(pids) != 1 {
		j.t.Fatalf("%d processes are named %s", len(pids), name)
	}
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pids[0]))
	Must(j.t, err)
	_, peak, _ := strings.Cut(string(status), "VmHWM:")
	_, err = fmt.Sscan(peak, &bytes)
	Must(j.t, err)
	return bytes << 10
}
