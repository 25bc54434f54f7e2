package jail

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"sbx/capability"
	"sbx/internal/decide"
	"sbx/internal/tiers"
	"sbx/internal/tiers/internal/hostview"
)

// mostRefused is several times what a full system has in its bin folders.
const mostRefused = 20000

// A program is a name in a bin folder.
type program struct {
	spot
	denied  bool // by denied_commands or allow_shell
	allowed bool // neither that, nor missing from allowed_commands
}

// refuseCommands returns the lids for the programs that process_config refuses, given those for paths.
func (l *layout) refuseCommands(p plan, c *capability.Capability, paths []lid) ([]lid, error) {
	programs, lids := p.programs(c, strings.Split(l.info.Path+":"+imagePath, ":"))
	isDenied := func(at string) bool { return programs[at].denied }
	needed := map[string]bool{}
	for _, named := range programs {
		if !named.allowed || !named.isLink() {
			continue
		}
		to, way, err := p.resolve(named.path)
		if err != nil || !to.exists || !to.kind.IsRegular() {
			continue
		}
		way = append(way, to.path)
		closed := func(by lid) bool {
			return slices.ContainsFunc(way, func(at string) bool { return hostview.Within(by.path, at) })
		}
		if !slices.ContainsFunc(way, isDenied) {
			for _, at := range way {
				needed[at] = true
			}
		} else if !slices.ContainsFunc(paths, closed) { // to deny bash must hold, although rbash leads to it
			lids = append(lids, lid{path: named.path, isFile: true, shows: to.path})
		}
	}
	for _, named := range programs {
		if !named.allowed && !needed[named.path] {
			lids = append(lids, lid{path: named.path, isFile: true})
		}
	}
	if len(lids) > mostRefused {
		return nil, &tiers.Refusal{
			Reason: fmt.Sprintf("process_config refuses more than %d programs in the sandbox", mostRefused),
			Hint:   "use an image with fewer programs, or a shorter PATH",
		}
	}
	return lids, nil
}

// programs decides on all in some folders, by their paths without links. It also
// returns lids for the folders that the worker cannot look into.
func (p plan) programs(c *capability.Capability, folders []string) (all map[string]program, closed []lid) {
	spots, aliases := map[string]spot{}, map[string][]string{}
	for _, folder := range folders {
		if dir, _, err := p.resolve(folder); path.IsAbs(folder) && err != nil {
			closed = append(closed, lid{path: dir.path})
		} else if path.IsAbs(folder) && dir.kind.IsDir() && !takesNoLid(dir.path) {
			spots[dir.path], aliases[dir.path] = dir, append(aliases[dir.path], folder, dir.path)
		}
	}
	denials := *c
	denials.Process.AllowedCommands = nil
	all = map[string]program{}
	for _, dir := range spots {
		names, err := p.list(dir)
		for name := range names {
			at, failure := p.look(dir, name)
			if failure != nil {
				err = failure
			} else if at.exists && !at.kind.IsDir() {
				named := program{spot: at}
				for _, folder := range aliases[dir.path] {
					named.denied = named.denied || !decide.Command(&denials, path.Join(folder, name)).Allowed
					named.allowed = !named.denied && (named.allowed || decide.Command(c, path.Join(folder, name)).Allowed)
				}
				all[at.path] = named
			}
		}
		if err != nil {
			closed = append(closed, lid{path: dir.path})
		}
	}
	return all, closed
}
