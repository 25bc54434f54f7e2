"""Drives the fake with Microsoft's own client, and prints what that saw as JSON."""

import json
import sys
import time

from azure.containerapps.sandbox import EgressHostRule, EgressPolicy, SandboxGroupClient
from azure.core.credentials import AccessToken
from azure.core.exceptions import HttpResponseError

url, ca_file, token, subscription, resource_group, sandbox_group = sys.argv[1:]


class Credential:
    def __init__(self, token):
        self.token = token

    def get_token(self, *scopes, **options):
        return AccessToken(self.token, int(time.time()) + 3600)


def connect(token):
    return SandboxGroupClient(
        url,
        Credential(token),
        subscription_id=subscription,
        resource_group=resource_group,
        sandbox_group=sandbox_group,
        connection_verify=ca_file,
        use_env_settings=False,
        retry_backoff_factor=0.01,
    )


def failure(call, *args, **options):
    try:
        call(*args, **options)
    except HttpResponseError as error:
        return f"{error.status_code} {error.error.code}"


group, seen = connect(token), {}
policy = EgressPolicy("Deny", [EgressHostRule("*.example.test", "Allow")], traffic_inspection="Full")
box = group.begin_create_sandbox(labels={"kind": "a"}, egress_policy=policy, polling_interval=0).result()
others = [group.begin_create_sandbox(labels={"kind": kind}, polling_interval=0).result() for kind in "aba"]
seen["state"], seen["same policy"] = box.get().state, box.get_egress_policy() == policy
seen["listed"] = [len(list(group.list_sandboxes(labels=labels))) for labels in ({"kind": "a"}, None)]

box.write_file("/new/folder/data", bytes(range(256)))
ran = box.exec("id -u; wc -c < data; cat data data > twice; echo problem >&2; exit 3", working_directory="/new/folder")
seen["ran"] = [ran.exit_code, ran.stdout, ran.stderr]
seen["same bytes"] = box.read_file("/new/folder/twice") == 2 * bytes(range(256))

fetch = """python3 -c 'import http.client, sys
for host in sys.argv[1:]:
    connection = http.client.HTTPConnection(host)
    connection.request("GET", "/page")
    print(connection.getresponse().status)' www.example.test other.test"""
seen["fetched"] = box.exec(fetch).stdout.split()
log = box.get_egress_decisions().network_egress
seen["decisions"] = [[entry.host + entry.path for entry in entries] for entries in (log.allowed, log.denied)]

seen["failures"] = [
    failure(others[0].read_file, "/new/folder/data"),
    failure(connect("another").get_sandbox, box.sandbox_id),
    failure(group.begin_create_sandbox, disk="unknown"),
]
for each in (box, *others):
    each.begin_delete(polling_interval=0).result()
seen["failures"].append(failure(box.exec, "true"))
print(json.dumps(seen, sort_keys=True))
