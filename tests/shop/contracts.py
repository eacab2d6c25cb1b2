"""Writes with Confluent's serializers in each of their ways, or reads back and compares.

The registry is a stand-in with the part of Confluent's API that has GUIDs and contexts, which no
registry at hand has. `serve` prints its URL and runs until its standard input is closed.
"""

import json
import sys
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

from confluent_kafka import Consumer, Producer
from confluent_kafka.schema_registry import SchemaRegistryClient, header_schema_id_serializer
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONDeserializer, JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufDeserializer, ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

AVRO = {"type": "record", "name": "Zone", "fields": [{"name": "id", "type": "string"}]}
JSON = {"title": "Zone", "type": "object", "properties": {"id": {"type": "string"}}}
FIELD = {"name": "id", "number": 1, "type": "TYPE_STRING", "label": "LABEL_OPTIONAL"}
# It is the second of its file, so that its index is not left out.
MESSAGES = [{"name": "First"}, {"name": "Zone", "field": [FIELD]}]
pool = descriptor_pool.Default()
pool.Add(descriptor_pb2.FileDescriptorProto(name="z.proto", syntax="proto3", message_type=MESSAGES))
Zone = message_factory.GetMessageClass(pool.FindMessageTypeByName("Zone"))
versions = []


def context_of(subject):
    return subject.split(":")[1] if subject.startswith(":.") else "."


def register(subject, schema):
    for known in versions:
        if (known["subject"], known["schema"]) == (subject, schema["schema"]):
            return known
    number = 1 + sum(context_of(it["subject"]) == context_of(subject) for it in versions)
    versions.append(
        {**schema, "subject": subject, "id": number, "guid": str(uuid.uuid4()), "version": 1}
    )
    return versions[-1]


def find(path, query, body):
    context = context_of(query.get("subject", [""])[0])
    match path:
        case ["subjects", subject, "versions"] if body:
            return [register(subject, body)]
        case ["schemas", "guids", guid]:
            return [it for it in versions if it["guid"] == guid]
        case ["schemas", "ids", number]:
            own = [it for it in versions if context_of(it["subject"]) == context]
            return [it for it in own if it["id"] == int(number)]
        case ["subjects", subject, *_]:
            own = [it for it in versions if it["subject"] == subject]
            return [it for it in own if not body or it["schema"] == body["schema"]]
    return []


class Registry(BaseHTTPRequestHandler):
    def do_GET(self):
        url, length = urlsplit(self.path), int(self.headers.get("content-length", 0))
        path = [unquote(part) for part in url.path.split("/")[1:]]
        found = find(path, parse_qs(url.query), json.loads(self.rfile.read(length) or "null"))
        self.send_response(200 if found else 404)
        self.end_headers()
        self.wfile.write(json.dumps(found[-1] if found else {"error_code": 40401}).encode())

    do_POST = do_GET

    def log_message(self, *_):
        pass


def write(registry, brokers, topic, kind, way, subject):
    settings = {"subject.name.strategy": lambda *_: subject}
    if way == "header":
        settings["schema.id.serializer"] = header_schema_id_serializer
    serialize, value = {
        "avro": lambda: (AvroSerializer(registry, json.dumps(AVRO), conf=settings), {"id": way}),
        "json-schema": lambda: (
            JSONSerializer(json.dumps(JSON), registry, conf=settings),
            {"id": way},
        ),
        "protobuf": lambda: (ProtobufSerializer(Zone, registry, settings), Zone(id=way)),
    }[kind]()
    context = SerializationContext(topic, MessageField.VALUE, [("trace", b"7")])
    producer = Producer({"bootstrap.servers": brokers})
    producer.produce(topic, serialize(value, context), "k", headers=context.headers)
    assert producer.flush(60) == 0


def read(registry, brokers, topic, kind, count, subject):
    settings = {"subject.name.strategy": lambda *_: subject}
    deserialize = {
        "avro": lambda: AvroDeserializer(registry, conf=settings),
        "json-schema": lambda: JSONDeserializer(None, None, registry, settings),
        "protobuf": lambda: ProtobufDeserializer(Zone, settings, registry),
    }[kind]()
    consumer = Consumer(
        {"bootstrap.servers": brokers, "group.id": topic, "auto.offset.reset": "earliest"}
    )
    consumer.subscribe([topic])
    for message in consumer.consume(int(count), 60):
        assert message.headers() == [("trace", b"7")], message.headers()
        context = SerializationContext(topic, MessageField.VALUE, message.headers())
        value = deserialize(message.value(), context)
        print(value.id if kind == "protobuf" else value["id"])
    consumer.close()


if sys.argv[1] == "serve":
    server = ThreadingHTTPServer(("127.0.0.1", 0), Registry)
    print(f"http://127.0.0.1:{server.server_port}", flush=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    sys.stdin.read()
else:
    action = write if sys.argv[1] == "write" else read
    action(SchemaRegistryClient({"url": sys.argv[2]}), *sys.argv[3:])
