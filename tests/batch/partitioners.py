"""Where Kafka's clients put a key."""

import zlib

MASK = 0xFFFFFFFF
MULTIPLIER = 0x5BD1E995


def java(key: bytes, partitions: int) -> int:
    """murmur2, which librdkafka calls `murmur2_random`."""
    digest = 0x9747B28C ^ len(key)
    whole = len(key) // 4 * 4
    for at in range(0, whole, 4):
        word = int.from_bytes(key[at : at + 4], "little") * MULTIPLIER & MASK
        digest = (digest * MULTIPLIER ^ (word ^ word >> 24) * MULTIPLIER) & MASK
    if rest := key[whole:]:
        digest = (digest ^ int.from_bytes(rest, "little")) * MULTIPLIER & MASK
    digest = (digest ^ digest >> 13) * MULTIPLIER & MASK
    return ((digest ^ digest >> 15) & 0x7FFFFFFF) % partitions


def librdkafka(key: bytes, partitions: int) -> int:
    """Its default, `consistent_random`."""
    return zlib.crc32(key) % partitions
