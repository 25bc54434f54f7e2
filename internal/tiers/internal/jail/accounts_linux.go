package jail

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"sbx/internal/tiers"
	"sbx/internal/tiers/internal/ids"
)

// A User is who a job is inside its sandbox.
type User struct {
	UID, GID int
	Groups   []int
	home     string // "" if it has none
}

// accounts are the lines of /etc/passwd or /etc/group, split into fields.
type accounts [][]string

// What a sandbox knows even if its image does not.
const (
	basePasswd = "root:x:0:0:root:/root:/bin/sh\nnobody:x:65534:65534:nobody:/:/bin/sh\n"
	baseGroup  = "root:x:0:\nnogroup:x:65534:\n"
)

// Fields of a line.
const fieldName, fieldID, fieldGroup, fieldMembers, fieldHome = 0, 2, 3, 3, 5

func parseAccounts(text string, fields int) (all accounts) {
	for line := range strings.Lines(text) {
		if entry := strings.Split(strings.TrimSpace(line), ":"); len(entry) >= fields {
			all = append(all, entry)
		}
	}
	return all
}

func (a accounts) with(field int, value string) []string {
	if i := slices.IndexFunc(a, func(entry []string) bool { return entry[field] == value }); i >= 0 {
		return a[i]
	}
	return nil
}

// find returns the id that a name or a number stands for, and its line if it has one.
func (a accounts) find(name string) (id int, entry []string, ok bool) {
	if id, err := strconv.Atoi(name); err == nil {
		return id, a.with(fieldID, strconv.Itoa(id)), true
	}
	if entry = a.with(fieldName, name); entry == nil {
		return 0, nil, false
	}
	id, err := strconv.Atoi(entry[fieldID])
	return id, entry, err == nil
}

// lookUp reads USER or USER:GROUP as Docker does.
func lookUp(name, passwd, group string, have ids.Map) (User, error) {
	refuse := func(reason, hint string) (User, error) {
		return User{}, &tiers.Refusal{Reason: fmt.Sprintf("user: %q %s", name, reason), Hint: hint}
	}
	const hint = "write root, nobody, a name from the image's /etc/passwd, or numbers such as 1000:1000"
	users, groups := parseAccounts(passwd+"\n"+basePasswd, fieldHome+1), parseAccounts(group+"\n"+baseGroup, fieldMembers+1)
	userName, groupName, hasGroup := strings.Cut(name, ":")
	uid, entry, ok := users.find(userName)
	if !ok {
		return refuse("is not a user of the sandbox", hint)
	}
	u := User{UID: uid, GID: uid}
	if entry != nil {
		if u.home = entry[fieldHome]; !hasGroup {
			groupName, hasGroup = entry[fieldGroup], true
		}
	}
	if hasGroup {
		if u.GID, _, ok = groups.find(groupName); !ok {
			return refuse("names no group of the sandbox", hint)
		}
	}
	if min(u.UID, u.GID) < 0 || max(u.UID, u.GID) >= ids.Count {
		return refuse("is out of range", fmt.Sprint("ids go from 0 to ", ids.Count-1))
	}
	if have == ids.One {
		return u, nil
	}
	has := func(id int) bool { _, ok := have.Host(id); return ok }
	if !has(u.UID) || !has(u.GID) {
		return refuse("has no id on this worker", "its container has ids only for root and nobody")
	}
	for _, g := range groups {
		id, err := strconv.Atoi(g[fieldID])
		if err == nil && entry != nil && userName == name && has(id) && slices.Contains(strings.Split(g[fieldMembers], ","), entry[fieldName]) {
			u.Groups = append(u.Groups, id)
		}
	}
	return u, nil
}

// chooseUser decides who the job is, given whom its capability and its image name.
func (l *layout) chooseUser(named, images string) (err error) {
	const imageOrRoot = "image-or-root" // picks whom Docker would
	otherwise := "nobody"
	if named == imageOrRoot {
		named, otherwise = "", "root"
	}
	l.user, err = lookUp(cmp.Or(named, images, otherwise), l.image.read("/etc/passwd"), l.image.read("/etc/group"), l.ids)
	if err != nil && named == "" && l.image.named() {
		return l.image.unusable("its "+err.Error(), "name another with the key user")
	}
	return err
}

// addAccounts adds the files that say who and where a job is.
func (l *layout) addAccounts() {
	if l.sealed {
		return
	}
	home := l.info.Home
	if strings.ContainsAny(home, ":\n") {
		home = "/"
	}
	// An image keeps its own, and gets a line for an id that it does not know.
	extend := func(name, base string, id int, names map[int]string, rest string) {
		text, line := l.image.read(name), fmt.Sprintf("%s:x:%d:%s\n", accountName(names, id), id, rest)
		if parseAccounts(text, fieldID+1).with(fieldID, strconv.Itoa(id)) != nil {
			return
		}
		if text == "" {
			for other := range strings.Lines(base) {
				if strings.Split(other, ":")[fieldID] != strconv.Itoa(id) {
					text += other
				}
			}
		}
		l.addFile(name, strings.TrimRight(text, "\n")+"\n"+line)
	}
	userNames := map[int]string{0: "root", ids.Nobody: "nobody"}
	extend("/etc/passwd", basePasswd, l.user.UID, userNames, fmt.Sprintf("%d:%s:%s:/bin/sh", l.user.GID, accountName(userNames, l.user.UID), home))
	extend("/etc/group", baseGroup, l.user.GID, map[int]string{0: "root", ids.Nobody: "nogroup"}, "")

	l.addFile("/etc/hosts", "127.0.0.1 localhost "+Hostname+"\n::1 localhost ip6-localhost\n")
	l.addFile("/etc/hostname", Hostname+"\n")
	l.addFile("/etc/resolv.conf", "nameserver 127.0.0.1\n")
	if l.image.read("/etc/nsswitch.conf") == "" {
		l.addFile("/etc/nsswitch.conf", "passwd: files\ngroup: files\nhosts: files dns\nservices: files\nprotocols: files\n")
	}
	if l.ids == ids.One && l.user.UID == 0 && l.image.filled(l.image.real("/etc/apt")) { // apt would switch to a user of its own
		l.addFile("/etc/apt/apt.conf.d/00sbx", "APT::Sandbox::User \"root\";\n")
	}
}

// onlyRoot is a policy for PAM, in place of the host's, under which root may act for any account and nobody else for any.
const onlyRoot = "auth required pam_rootok.so\naccount required pam_permit.so\nsession required pam_permit.so\npassword required pam_deny.so\n"

// addAdministration adds what adduser, su and daemons expect of a writable root, and the host's folders lack.
func (l *layout) addAdministration() {
	l.add(entry{path: "/run", kind: folder})
	l.add(entry{path: "/etc/skel", kind: folder})
	if l.image.read("/etc/pam.d/other") == "" {
		l.addFile("/etc/pam.d/other", onlyRoot)
	}
}

func accountName(known map[int]string, id int) string {
	if name, ok := known[id]; ok {
		return name
	}
	return "sandbox"
}
