"""Does what a cluster's administrator would, in part with the output of `wasmill check --json`."""

import json
import sys

from confluent_kafka import ElectionType
from confluent_kafka import admin as kafka

brokers, action, *rest = sys.argv[1:]
client = kafka.AdminClient({"bootstrap.servers": brokers})


def bindings(user, acls):
    for acl in acls:
        for operation in acl["operations"]:
            yield kafka.AclBinding(
                acl["resource"].replace("-", "_"),
                acl["name"],
                acl["pattern"],
                f"User:{user}",
                "*",
                operation.replace("DescribeConfigs", "describe_configs"),
                "allow",
            )


if action == "user":
    mechanism = kafka.ScramCredentialInfo(kafka.ScramMechanism.SCRAM_SHA_512, 4096)
    user = kafka.UserScramCredentialUpsertion(rest[0], mechanism, rest[1].encode())
    futures = client.alter_user_scram_credentials([user])
elif action == "grant":
    futures = client.create_acls(list(bindings(rest[0], json.load(sys.stdin))))
elif action == "elect":
    client.elect_leaders(ElectionType[rest[0]]).result()
    futures = {}
else:
    topics = [topic for topic in json.load(sys.stdin) if topic["settings"]]
    futures = client.create_topics(
        [kafka.NewTopic(it["name"], it["partitions"], config=it["settings"]) for it in topics]
    )
for future in futures.values():
    future.result()
