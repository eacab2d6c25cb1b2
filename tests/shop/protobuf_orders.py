"""Writes orders in two versions of a schema, or reads them back and compares."""

import importlib
import sys
import tempfile
from pathlib import Path

import grpc_tools
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.confluent.type import decimal_pb2
from confluent_kafka.schema_registry.protobuf import ProtobufDeserializer, ProtobufSerializer
from confluent_kafka.serialization import StringDeserializer, StringSerializer
from google.protobuf import descriptor_pb2
from grpc_tools import protoc
from topics import read, write

action, brokers, url, topic = sys.argv[1:]
registry = SchemaRegistryClient({"url": url})


def compile_order(is_old):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        text = Path("order.proto").read_text()
        (folder / "order.proto").write_text(
            text.replace("State state = 8;", "") if is_old else text
        )
        known = descriptor_pb2.FileDescriptorSet()
        decimal_pb2.DESCRIPTOR.CopyToProto(known.file.add())
        (folder / "known").write_bytes(known.SerializeToString())
        paths = [f"-I{it}" for it in (folder, ".", Path(grpc_tools.__file__).parent / "_proto")]
        flags = [f"--descriptor_set_in={folder / 'known'}", f"--python_out={folder}"]
        assert (
            protoc.main(["protoc", *paths, *flags, f"{folder}/order.proto", "customer.proto"]) == 0
        )
        code = (folder / "order_pb2.py").read_text()
        ours = "from confluent_kafka.schema_registry.confluent."
        (folder / "order_pb2.py").write_text(code.replace("from confluent.", ours))
        sys.path.insert(0, name)
        return importlib.import_module("order_pb2").Order


Order = compile_order(action == "write-old")


def order(number, unscaled, **more):
    value = unscaled.to_bytes((unscaled.bit_length() + 8) // 8, signed=True)
    price = {"value": value, "precision": len(str(abs(unscaled))), "scale": 2}
    at = {"seconds": 1709285400, "nanos": 123456000}
    return Order(
        id=number, customer={"name": "Zoë"}, price=price, at=at, tags={"b": 1, "a": 0}, **more
    )


orders = [order(1, 123456789012345678901210, note_text="7")]
if action != "write-old":
    orders.append(order(2**62, -127, note_number=7, state="PAID"))
if action == "read":
    found = read(brokers, topic, StringDeserializer(), ProtobufDeserializer(Order), 2)
    assert found == {str(it.id): it for it in orders}, found
else:
    values = ProtobufSerializer(Order, registry)
    write(brokers, topic, StringSerializer(), values, [(str(orders[-1].id), orders[-1])])
