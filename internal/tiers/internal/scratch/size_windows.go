package scratch

import (
	"io/fs"
	"path/filepath"

	"sbx/internal/tiers"
)

func (d *Dir) size(limit int64, _ bool) (total int64) {
	_ = filepath.WalkDir(d.Path, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil {
			if info, err := entry.Info(); err == nil {
				total += max(info.Size(), tiers.SmallestFile)
			}
		}
		if total > limit {
			return fs.SkipAll
		}
		return nil
	})
	return total
}
