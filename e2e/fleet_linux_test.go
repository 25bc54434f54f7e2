package e2e

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"sbx/capability"
	"sbx/internal/decide"
	"sbx/jobs"
)

func TestALaptopWithATokenRunsABatchOnTheFleet(t *testing.T) {
	asEachUser(t, func(w *world) {
		server := w.needTier("seccomp").serve()
		joinToken, userToken := w.token("worker"), w.token("user", "ada")
		machine := w.elsewhere("SBX_JOIN="+joinToken, "COLOUR=worker's", "ONLY_HERE=worker's", "OPENAI_API_KEY=worker-key-1234")
		worker := machine.daemon(takingJobs, "worker", "--slots", "3", "--memory", "4000", "--label", "rack=7")
		laptop := w.elsewhere("SBX_TOKEN="+userToken, "COLOUR=laptop-value-1234", "SBX_LOG=debug")

		w.write("data/in.txt", "uploaded")
		file := w.batch("remote", job{
			"id": "a", "shell": `cp data/in.txt out.txt; echo "$COLOUR/$ONLY_HERE/${#OWN}"`, "upload": "data", "artifacts": "out.txt",
			"env": job{"OWN": "job-value-1234"}, "capability": job{"permissions": []string{"read_env"}, "sandbox_tier": "auto"},
		})
		result := laptop.submit(0, file)[0]
		equal(w, "output", result.Stdout, "laptop-value-1234//14\n")
		offered := laptop.worker(worker.name).Tiers
		strongest := slices.DeleteFunc(decide.Strongest(), func(tier capability.Tier) bool { return !slices.Contains(offered, tier) })[0]
		equal(w, "place", result.Worker+" "+string(result.Tier), worker.name+" "+string(strongest))
		equal(w, "logs", laptop.ok("logs", "remote", "a"), result.Stdout)
		laptop.ok("artifacts", "remote", "a", "--to", "got")
		equal(w, "artifact", w.read("got/out.txt"), "uploaded")
		equal(w, "submitter", laptop.status("remote").Submitter, "ada")
		if _, err := os.Stat(laptop.data()); err == nil {
			w.Error("a client made a data directory")
		}

		offer := laptop.worker(worker.name)
		offer.Tiers = offer.Tiers[len(offer.Tiers)-1:] // the others depend on what is installed
		equal(w, "offer", fmt.Sprint(offer.Offer, offer.State), "{[seccomp] 3 4000 [openai] [] map[rack:7] []}ready")
		equal(w, "version", "sbx "+offer.Version+"\n", w.ok("--version"))

		shown := server.log() + worker.log() + w.ok("token", "list") + w.ok("token", "list", "--json") + machine.ok("worker", "--help")
		for _, args := range [][]string{{"status"}, {"status", "--json"}, {"status", "remote"}, {"workers"}, {"workers", "--json"}, {"submit", "--help"}, {"submit", "--token", userToken, file}} {
			got := laptop.expect(laptop.sbx(args...), 0)
			shown += got.stdout + got.stderr
		}
		for _, secret := range []string{"-1234", joinToken[len(joinToken)-20:], userToken[len(userToken)-20:], secretOf(w, joinToken), secretOf(w, userToken)} {
			if strings.Contains(shown, secret) {
				w.Errorf("%q shows in a log or listing", secret)
			}
		}
		laptop.expect(laptop.sbx("submit", file, "--slots", "4"), 2, "--slots is for the operator", "hint: ")
		w.expect(w.sbx("submit", file, "--allow-path", "/"), 2, "--allow-path is for the operator")
		machine.expect(machine.sbx("submit", file, "--detach"), 2, "needs a running server")
	})
}

func TestEachJobRunsOnlyWhereItFitsAndStatusSaysWhyOthersWait(t *testing.T) {
	w := sandboxed(t).needTier("landlock")
	w.serve()
	providers := w.write("providers.yaml", "providers:\n- {name: local, api: openai, base_url: 'http://127.0.0.1:1/v1'}\n")
	a := w.join("--allow-tier", "landlock", "--label", "gpu=a100", "--memory", "1000")
	b := w.join("--allow-tier", "process", "--providers", providers, "--memory", "3000")

	capability := func(c job) job { return job{"capability": c} }
	memory := func(limits job) job { return capability(job{"resource_limits": limits}) }
	kinds := []struct {
		job    job
		worker string // or why none fits
	}{
		{job{"requires": job{"gpu": "h100"}}, "no worker offers the label gpu=h100"}, // first, and more than a window of them
		{capability(job{"sandbox_tier": "firecracker"}), "no worker offers the firecracker tier"},
		{memory(job{"max_memory_mb": 5000}), "no worker offers 5000 MB of memory"},
		{job{"requires": "gpu", "capability": job{"sandbox_tier": "process"}}, "no one worker offers "},
		{capability(job{"sandbox_tier": "landlock"}), a.name},
		{capability(job{"sandbox_tier": "process"}), b.name},
		{job{"requires": []string{"gpu=a100"}}, a.name},
		{capability(job{"model_providers": []string{"local"}}), b.name},
		{memory(job{"max_memory_mb": 2000}), b.name},
		{job{"requires": "gpu", "capability": job{"resource_limits": job{"max_memory_mb": 5000, "reserve_memory_mb": 100}}}, a.name},
	}
	const perKind, unfit = 70, 4
	var list []job
	for i, kind := range kinds {
		kind.job["shell"], kind.job["task"] = "true", fmt.Sprint(i)
		list = append(list, slices.Repeat([]job{kind.job}, perKind)...)
	}
	id := w.detach(w.batch("kinds", list...))
	status := w.reach(id, (len(kinds)-unfit)*perKind, 0)
	for _, r := range w.results(id) {
		kind := kinds[atoi(w, r.Task)]
		equal(w, "a job of kind "+r.Task, fmt.Sprint(r.Status, " on ", r.Worker), "completed on "+kind.worker)
		own, _ := kind.job["capability"].(job)
		if tier, named := own["sandbox_tier"]; named {
			equal(w, "its tier", string(r.Tier), tier.(string))
		}
	}
	equal(w, "reasons", len(status.Waiting), unfit)
	for i, wait := range status.Waiting {
		if wait.Jobs != perKind || !wait.NoWorker || wait.Hint == "" || !strings.HasPrefix(wait.Reason, kinds[i].worker) || !strings.Contains(w.ok("status", id), wait.Reason) {
			t.Errorf("want %q, got %+v", kinds[i].worker, wait)
		}
	}

	late := w.join("--label", "gpu=h100", "--memory", "1000")
	w.reach(id, (len(kinds)-unfit+1)*perKind, 0)
	equal(w, "the first job's worker", w.results(id)[0].Worker, late.name)
	w.expect(w.sbx("cancel", id), 0, fmt.Sprintf("cancelled %d jobs", (unfit-1)*perKind))
	w.finished(id)
}

func TestAnEmbeddedSubmitRefusesWhatItsWorkerLacks(t *testing.T) {
	w := sandboxed(t)
	file := w.batch("needy", job{"shell": "true"}, job{"shell": "true", "requires": job{"gpu": "a100"}})
	w.expect(w.sbx("submit", file), 2, "needy.jsonl", "does not have the label gpu=a100", "--label")
	w.expect(w.sbx("submit", file, "--label", "gpu=a100", "--memory", "100"), 2, "512 MB of memory", "reserve_memory_mb")
	equal(w, "batches", w.ok("status", "--json"), "")
	w.submit(0, file, "--label", "gpu=a100")
}

func TestASubmittedJobMountsOnlyWhatTheOperatorAllows(t *testing.T) {
	asEachUser(t, func(w *world) {
		w.needTier("seccomp").write("allowed/data/file", "open")
		w.write("allowed-not/file", "secret")
		must(w.T, os.Symlink(w.path("allowed-not"), w.path("allowed/out")))
		must(w.T, os.Symlink("data", w.path("allowed/in")))
		mounting := func(host string) job {
			return job{"id": host, "shell": "cat /mnt/file", "capability": job{"filesystem_config": job{"mounts": []job{{"host": host, "path": "/mnt"}}}}}
		}
		file := w.batch("mounts", mounting("allowed/data"), mounting("allowed/in"), mounting("allowed/out"), mounting("allowed-not"), mounting("allowed/../allowed-not"))
		equal(w, "as the operator", each(w.submit(0, file), func(r jobs.Result) string { return r.Stdout }), "open open secret secret secret")

		w.serve()
		w.join("--allow-path", w.path("allowed"))
		id := w.detach(file)
		status := w.reach(id, 3, 0)
		equal(w, "waiting", fmt.Sprint(status.Waiting[0].Jobs, " ", status.Waiting[0].Reason), "2 no worker offers the host path "+w.path("allowed-not"))
		w.ok("cancel", id)
		results := w.finished(id)
		equal(w, "statuses", each(results, statusOf), "completed completed denied cancelled cancelled")
		equal(w, "output", each(results, func(r jobs.Result) string { return r.Stdout }), "open open")
	})
}

func TestRetryGivesOneSetOfResultsAndRmDeletesIt(t *testing.T) {
	for _, mode := range []string{"embedded", "fleet"} {
		t.Run(mode, func(t *testing.T) {
			w := sandboxed(t)
			if mode == "fleet" {
				w.serve("--slots", "2")
			}
			wait, open := w.gate("go")
			file := w.batch("mixed", slices.Concat(
				[]job{{"shell": "date +%s%N"}, {"shell": "date +%s%N; exit 1"}, {"command": []string{"installed-later"}}},
				slices.Repeat([]job{{"shell": wait, "timeout": 600}}, 100))...)
			first := w.begin("submit", file)
			w.reach("mixed", 3, 1)
			w.expect(w.sbx("retry", "mixed"), 2, "is unfinished", "hint: ")
			w.expect(w.sbx("rm", "mixed"), 1, "is unfinished", "--force")
			w.expect(w.sbx("cancel", "mixed"), 0, "cancelled 100 jobs")
			w.expect(first.wait(), 3)
			before := w.finished("mixed")
			equal(w, "statuses", each(before[:4], statusOf), "completed failed error cancelled")

			must(t, os.Chmod(w.write(w.tools+"/installed-later", "#!/bin/sh\n"), 0o755))
			again := w.begin("retry", "mixed", "--results", "out.jsonl")
			w.reach("mixed", 3, 1)
			w.expect(w.sbx("cancel", "mixed", "103"), 0, "cancelled 1 job") // which has yet to be admitted
			equal(w, "results meanwhile", each(w.results("mixed"), statusOf), "completed failed completed cancelled")
			open()
			w.expect(again.wait(), 1, "running 101 of 103 jobs again")
			after := w.finished("mixed")
			equal(w, "the file", w.read("out.jsonl"), w.ok("results", "mixed", "--json"))
			equal(w, "counts", fmt.Sprint(w.status("mixed").Counts), "map[cancelled:1 completed:101 failed:1]")
			equal(w, "verdicts", after[0].Stdout+after[1].Stdout, before[0].Stdout+before[1].Stdout)
			equal(w, "attempts", each(after[:3], attemptsOf), "1 1 2")

			w.expect(w.sbx("retry", "mixed"), 1, "running 1 of 103 jobs again")
			w.expect(w.sbx("retry", "mixed"), 1, "nothing to retry")
			equal(w, "batches", strings.Count(w.ok("status", "--json"), "\n"), 1)
			w.expect(w.sbx("rm", "mixed"), 0, "removed batch")
			w.expect(w.sbx("results", before[0].Batch), 1, "no batch has the id")
		})
	}
}

func TestAServerTakesOverFromEmbeddedCommandsAndAdoptsTheirBatches(t *testing.T) {
	w := sandboxed(t)
	wait, open := w.gate("go")
	kept, left := w.batch("kept", job{"shell": wait, "timeout": 600}), w.batch("left", job{"shell": wait + "true", "timeout": 600})
	stays := w.begin("submit", kept)
	w.reach("kept", 0, 1)
	goes := w.begin("submit", left)
	w.reach("left", 0, 1)
	goes.signal(syscall.SIGINT)
	goes.wait()

	server := w.serve("--slots", "1")
	w.expect(w.sbx("serve", "--listen", "127.0.0.1:0"), 1, "another server is running")
	w.submit(0, "--", "true")
	equal(w, "a batch whose command has ended", w.status("left").Waiting[0].Reason, "the command that ran them has ended")
	open()
	w.expect(stays.wait(), 0)
	equal(w, "attempts", each(w.results("kept"), attemptsOf), "1")
	w.expect(w.sbx("submit", left), 0, "resuming batch")
	equal(w, "its worker", each(w.results("left"), workerOf), takingJobs.FindStringSubmatch(server.log())[1])
}
