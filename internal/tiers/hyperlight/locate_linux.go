package hyperlight

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"sbx/internal/tiers/host"
)

// survey imports neither package: that of a guest would copy its module into the home folder.
const survey = `
import importlib.util, json, sys
def folder(name):
    spec = importlib.util.find_spec(name)
    return spec and next(iter(spec.submodule_search_locations or []), None)
print(json.dumps([sys.executable, folder("hyperlight_sandbox"), folder(sys.argv[1])]))`

// locate replaces the names of the interpreter and the module by the paths of their
// files. A shim could not run in the jail.
func (c *Config) locate(ctx context.Context, h *host.Host) error {
	name, module := cmp.Or(c.Python, "python3"), cmp.Or(c.Module, c.Guest+"_guest")
	install := fmt.Sprintf("python3 -m venv DIR && DIR/bin/pip install 'hyperlight-sandbox[wasm,%s-guest]', then give --hyperlight-python DIR/bin/python", c.Guest)
	program := h.Find(name)
	if program == "" {
		return unusable(fmt.Errorf("there is no program %s", name), install)
	}
	isFile := strings.Contains(module, "/") || filepath.Ext(module) == ".aot"
	pkg, _, _ := strings.Cut(module, ".")
	if isFile || pkg == "" {
		pkg = "sys"
	}
	var found [3]string
	output, err := exec.CommandContext(ctx, program, "-I", "-c", survey, pkg).Output()
	if err == nil {
		err = json.Unmarshal(output, &found)
	}
	if c.Python = found[0]; err != nil || found[1] == "" {
		return unusable(fmt.Errorf("%s is no Python that has the package hyperlight-sandbox", program), install)
	}
	if !isFile {
		entries, _ := os.ReadDir(filepath.Join(found[2], "resources"))
		for _, entry := range entries {
			if found[2] != "" && filepath.Ext(entry.Name()) == ".aot" {
				c.Module = filepath.Join(found[2], "resources", entry.Name())
				return nil
			}
		}
		return unusable(fmt.Errorf("%s has no package %q with a guest in it", program, module), install)
	}
	var info os.FileInfo
	if c.Module, err = filepath.Abs(module); err == nil {
		info, err = os.Stat(c.Module)
	}
	if err == nil && !info.Mode().IsRegular() {
		err = errors.New(module + " is not a file")
	}
	if err != nil {
		return unusable(err, "give --hyperlight-module a guest's .aot file, or a package such as python_guest")
	}
	return nil
}
