from confluent_kafka import Consumer, Producer
from confluent_kafka.serialization import MessageField, SerializationContext


def contexts(topic):
    return [SerializationContext(topic, part) for part in (MessageField.KEY, MessageField.VALUE)]


def write(brokers, topic, keys, values, records):
    producer = Producer({"bootstrap.servers": brokers, "partitioner": "murmur2"})
    of_key, of_value = contexts(topic)
    for key, value in records:
        producer.produce(topic, values(value, of_value), keys(key, of_key))
    assert producer.flush(60) == 0


def read(brokers, topic, keys, values, count):
    settings = {"group.id": topic, "auto.offset.reset": "earliest"}
    consumer = Consumer({"bootstrap.servers": brokers, **settings})
    consumer.subscribe([topic])
    messages = consumer.consume(count, 60)
    consumer.close()
    of_key, of_value = contexts(topic)
    return {keys(it.key(), of_key): values(it.value(), of_value) for it in messages}
