"""Writes orders in two versions of a schema, or reads them back and compares."""

import datetime
import json
import sys
from decimal import Decimal, getcontext
from pathlib import Path

from confluent_kafka.schema_registry import Schema, SchemaReference, SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from topics import read, write

action, brokers, url, topic = sys.argv[1:]
registry = SchemaRegistryClient({"url": url})
getcontext().prec = 40


def order(number, note, price, **more):
    return {
        "id": number,
        "customer": {"name": "Zoë"},
        "price": Decimal(price),
        "at": datetime.datetime(2024, 3, 1, 9, 30, 0, 123456, datetime.UTC),
        "day": datetime.date(1969, 12, 31),
        "note": note,
        "tags": {"b": [b"\xff"], "a": []},
        **more,
    }


OLD = [order(1, None, "0.00"), order(2, "7", "-1.28"), order(3, 7, "1234567890123456789012.10")]
NEW = [order(4, 7.0, "5.50", state="PAID"), order(2**62, {"name": "Bo"}, "1.00", state="NEW")]

if action == "write":
    newer = json.loads(Path("order.avsc").read_text())
    older = {**newer, "fields": newer["fields"][:-1]}
    keys = AvroSerializer(registry, '"long"')
    write(
        brokers,
        topic,
        keys,
        AvroSerializer(registry, json.dumps(older)),
        [(it["id"], it) for it in OLD],
    )
    registry.register_schema(f"{topic}-customer", Schema(Path("customer.avsc").read_text(), "AVRO"))
    newer["fields"][1]["type"] = "shop.Customer"
    schema = Schema(
        json.dumps(newer), "AVRO", [SchemaReference("shop.Customer", f"{topic}-customer", 1)]
    )
    write(brokers, topic, keys, AvroSerializer(registry, schema), [(it["id"], it) for it in NEW])
else:
    found = read(brokers, topic, AvroDeserializer(registry), AvroDeserializer(registry), 5)
    expected = {it["id"]: {"state": "NEW", **it} for it in OLD + NEW}
    assert found == expected, found
    assert [type(found[key]["note"]) for key in (2, 3, 4)] == [str, int, float]
