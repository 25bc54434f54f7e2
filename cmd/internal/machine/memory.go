package machine

import (
	"os"
	"path"
	"strconv"
	"strings"

	"github.com/shirou/gopsutil/v3/mem"
)

// MemoryMB returns how much memory jobs may set aside: nine tenths of the
// machine's, or of this process's cgroup if that has less.
func MemoryMB() (int64, error) {
	stat, err := mem.VirtualMemory()
	if err != nil {
		return 0, err
	}
	total := stat.Total
	for _, file := range cgroupLimits() {
		text, _ := os.ReadFile(file)
		if limit, err := strconv.ParseUint(strings.TrimSpace(string(text)), 10, 64); err == nil {
			total = min(total, limit)
		}
	}
	return int64(total>>20) * 9 / 10, nil
}

// cgroupLimits lists the files that may hold a limit on this process's memory.
func cgroupLimits() (files []string) {
	table, _ := os.ReadFile("/proc/self/cgroup")
	for line := range strings.Lines(string(table)) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		if len(fields) < 3 || fields[1] != "" && fields[1] != "memory" {
			continue
		}
		name := "memory.max"
		if fields[1] != "" {
			name = "memory.limit_in_bytes"
		}
		for group := path.Join("/", fields[2]); ; group = path.Dir(group) {
			if files = append(files, path.Join("/sys/fs/cgroup", fields[1], group, name)); group == "/" {
				break
			}
		}
	}
	return files
}
