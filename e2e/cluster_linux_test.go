package e2e

import (
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"sbx/internal/access"
	"sbx/internal/queue"
)

// natsServer builds the stock NATS server, at the version that sbx embeds.
var natsServer = sync.OnceValues(func() (string, error) {
	path := filepath.Join(filepath.Dir(sbx), "nats-server")
	build := exec.Command("go", "build", "-o", path, "github.com/nats-io/nats-server/v2")
	build.Env, build.Stderr = append(os.Environ(), "CGO_ENABLED=0"), os.Stderr
	return path, build.Run()
})

var natsReady = regexp.MustCompile(`(Server is ready)`)

// nats starts a NATS server with some more variables.
func (w *world) nats(env []string, args ...string) *daemon {
	w.Helper()
	program, err := natsServer()
	must(w.T, err)
	machine := w.elsewhere(env...)
	d := &daemon{running: &running{w: machine}, ready: natsReady, program: program, args: args}
	d.restart()
	return d
}

// plainBroker starts one node with no credentials, and returns its URL.
func (w *world) plainBroker(store string) string {
	w.Helper()
	host := loopback()
	w.nats(nil, "--jetstream", "--store_dir", store, "--addr", host)
	return "nats://" + host + ":4222"
}

// A cluster is three nodes that run deploy/nats/nats.conf.
type cluster struct {
	w         *world
	nodes     []*daemon
	addresses []string
	authority string
	passwords map[string]string
}

// cluster starts one whose variables are those of the example file, but for the
// places, and env.
func (w *world) cluster(env ...string) *cluster {
	w.Helper()
	dir, err := filepath.Abs("../deploy/nats")
	must(w.T, err)
	example := w.expect(w.sh(`set -a; . "$1"; env | grep ^SBX_NATS_`, dir+"/nats.env.example"), 0).stdout
	env = append(strings.Split(strings.TrimSpace(example), "\n"), append([]string{"SBX_NATS_NODE_LIMIT=1GB", "SBX_NATS_ACCOUNT_LIMIT=1GB"}, env...)...)

	c := &cluster{w: w, passwords: map[string]string{}}
	for _, user := range []string{"scheduler", "worker", "usage"} {
		c.passwords[user] = rand.Text()
		w.write(user+".creds", user+":"+c.passwords[user]+"\n")
		env = append(env, fmt.Sprintf("SBX_NATS_%s_PASSWORD=%q", strings.ToUpper(user), c.passwords[user]))
	}
	hosts, certified := []string{loopback(), loopback(), loopback()}, map[string][]string{}
	for i, host := range hosts {
		certified[fmt.Sprint("n", i)] = []string{host, "127.0.0.1"} // the second is a relay's
	}
	c.authority = w.certify(certified)
	for i, host := range hosts {
		name := fmt.Sprint("n", i)
		own := append(slices.Clone(env), fmt.Sprintf(`SBX_NATS_ROUTES=["nats://%s:6222", "nats://%s:6222", "nats://%s:6222"]`, hosts[0], hosts[1], hosts[2]))
		for key, value := range map[string]string{
			"NAME": name, "LISTEN": host + ":4222", "CLUSTER_LISTEN": host + ":6222",
			"STORE": w.path(name + "/store"), "CERT": w.path(name + ".pem"), "KEY": w.path(name + ".key"), "CA": c.authority,
		} {
			own = append(own, fmt.Sprintf("SBX_NATS_%s=%q", key, value))
		}
		c.nodes, c.addresses = append(c.nodes, w.nats(own, "--config", dir+"/nats.conf")), append(c.addresses, host+":4222")
	}
	return c
}

func urls(addresses []string) string { return "tls://" + strings.Join(addresses, ",tls://") }

// flags returns those with which a user of the cluster reaches it at some addresses.
func (c *cluster) flags(user string, addresses []string) []string {
	return []string{"--nats", urls(addresses), "--nats-creds", c.w.path(user + ".creds"), "--nats-ca", c.authority}
}

func (c *cluster) scheduler(machine *world, args ...string) *daemon {
	return machine.daemon(serving, slices.Concat([]string{"scheduler", "--listen", loopback() + ":7420"}, c.flags("scheduler", c.addresses), args)...)
}

func (c *cluster) worker(addresses []string, args ...string) *daemon {
	return c.w.elsewhere().daemon(takingJobs, slices.Concat([]string{"worker"}, c.flags("worker", addresses), args)...)
}

func (c *cluster) connect(user string) *nats.Conn {
	return connect(c.w, urls(c.addresses), nats.UserInfo(user, c.passwords[user]), nats.RootCAs(c.authority))
}

// awaitReplicas waits until every node has all of every stream.
func (c *cluster) awaitReplicas() {
	js, err := jetstream.New(c.connect("scheduler"))
	must(c.w.T, err)
	c.w.until("every replica is current", func() bool {
		current := 0
		for stream := range js.ListStreams(c.w.Context()).Info() {
			for _, replica := range stream.Cluster.Replicas {
				if replica.Current && !replica.Offline && replica.Lag == 0 {
					current++
				}
			}
		}
		return current == 2*streams
	})
}

const streams = 7

// offers returns the state of the work queues, once the broker can tell it.
func offers(w *world, conn *nats.Conn) (state jetstream.StreamState) {
	w.Helper()
	js, err := jetstream.New(conn)
	must(w.T, err)
	w.until("the broker answers", func() bool {
		work, err := js.Stream(w.Context(), "SBX_WORK")
		if err == nil {
			state = work.CachedInfo().State
		}
		return err == nil
	})
	return state
}

func TestAnySchedulerOfAClusterServesTheAPI(t *testing.T) {
	w := sandboxed(t)
	c := w.cluster("SBX_NATS_ACCOUNT_LIMIT=60MB")
	first, other := c.scheduler(w), w.elsewhere()
	second := c.scheduler(other)
	c.worker(c.addresses)
	checkLeastPrivilege(w, c.connect("worker"), c.connect("usage"))
	w.expect(w.sbx("worker", "--nats", urls(c.addresses), "--nats-ca", c.authority), 1, "refuses the credential")
	w.expect(w.sbx("token", "worker"), 1, "broker of your own", "--nats-creds")

	token := w.token("user", "ada")
	equal(w, "the token's servers", fmt.Sprint(parsed(w, token).URLs), fmt.Sprint([]string{first.name, second.name}))
	laptop := w.elsewhere("SBX_TOKEN=" + token)
	wait, open := w.gate("go")
	id := laptop.detach("--server", second.name, w.batch("both", gated(200, wait)...))
	w.reach(id, 100, 1)

	// At four fifths of the account's limit, with three copies of each byte.
	w.expect(w.sh("head -c 18M /dev/urandom >big"), 0)
	laptop.expect(laptop.sbx("submit", w.batch("big", job{"shell": "true", "upload": "big"})), 3, "out of space", "kept for results")

	first.kill()
	open()
	equal(w, "completed", strings.Count(each(laptop.finished(id), statusOf), "completed"), 200)
	other.ok("token", "revoke", "ada")
	first.restart()
	for _, server := range []*daemon{first, second} {
		equal(w, "a revoked token", get(w, server.name+"/v1/workers", token), 401)
	}
}

func TestOneNodeWithNoCredentialsWillDoInAnyOrder(t *testing.T) {
	w := sandboxed(t)
	url := w.plainBroker(w.path("store"))
	worker := w.elsewhere().daemon(regexp.MustCompile(`(waiting for a scheduler)`), "worker", "--nats", url)
	w.daemon(serving, "scheduler", "--nats", url, "--listen", "127.0.0.1:0")
	w.daemon(serving, "scheduler", "--nats", url, "--listen", "127.0.0.1:0") // on the same data directory
	equal(w, "worker", each(w.submit(0, "--", "true"), workerOf), takingJobs.FindStringSubmatch(worker.log())[1])
}

func TestTheClustersUsersHaveThePermissionsOfTokens(t *testing.T) {
	conf, err := os.ReadFile("../deploy/nats/nats.conf")
	must(t, err)
	w := newWorld(t, 0)
	for _, role := range []access.Role{access.Worker, access.Usage} {
		lists := regexp.MustCompile(`(?s)user: ` + string(role) + `.*?publish: \[(.*?)\].*?subscribe: \[(.*?)\]`).FindStringSubmatch(string(conf))
		want := queue.PermissionsOf(role)
		for i, subjects := range [][]string{want.Publish, want.Subscribe} {
			got := strings.Fields(strings.NewReplacer(`"`, "", ",", "").Replace(lists[i+1]))
			equal(w, string(role), fmt.Sprint(slices.Sorted(slices.Values(got))), fmt.Sprint(slices.Sorted(slices.Values(subjects))))
		}
	}
}
