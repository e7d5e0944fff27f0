// Hash functions of bytes. Stored models depend on every bit of them.
#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
#include <string_view>

namespace statblitz::hashing {

static_assert(std::endian::native == std::endian::little);

inline std::uint32_t word_at(const char* bytes) {
    std::uint32_t word;
    std::memcpy(&word, bytes, 4);
    return word;
}

inline std::uint32_t murmur3_scramble(std::uint32_t word) {
    return std::rotl(word * 0xcc9e2d51, 15) * 0x1b873593;
}

inline std::uint32_t murmur3_step(std::uint32_t h, std::uint32_t word) {
    return std::rotl(h ^ murmur3_scramble(word), 13) * 5 + 0xe6546b64;
}

/// An empty tail is 0, which scrambles to 0.
inline std::uint32_t murmur3_finish(std::uint32_t h, std::uint32_t tail, std::size_t size) {
    h ^= murmur3_scramble(tail) ^ static_cast<std::uint32_t>(size);
    h = (h ^ h >> 16) * 0x85ebca6b;
    h = (h ^ h >> 13) * 0xc2b2ae35;
    return h ^ h >> 16;
}

/// MurmurHash3_x86_32.
inline std::uint32_t murmur3_32(std::string_view bytes, std::uint32_t seed = 0) {
    std::uint32_t h = seed, tail = 0;
    const std::size_t size = bytes.size(), left_over = size % 4;
    for (std::size_t i = 0; i + 4 <= size; i += 4) h = murmur3_step(h, word_at(bytes.data() + i));
    if (size >= 4) {  // without a branch on the tail's length
        tail = static_cast<std::uint32_t>(std::uint64_t{word_at(bytes.data() + size - 4)} >>
                                          (32 - 8 * left_over));
    } else {
        for (std::size_t i = 0; i < size; ++i) tail |= static_cast<std::uint8_t>(bytes[i]) << 8 * i;
    }
    return murmur3_finish(h, tail, size);
}

/// Given the hash of earlier bytes as `h`, it goes on from them.
inline std::uint32_t fnv1a_32(std::string_view bytes, std::uint32_t h = 0x811c9dc5) {
    for (const char byte : bytes) h = (h ^ static_cast<std::uint8_t>(byte)) * 0x01000193;
    return h;
}

inline std::uint64_t fnv1a_64(std::string_view bytes) {
    std::uint64_t h = 0xcbf29ce484222325;
    for (const char byte : bytes) h = (h ^ static_cast<std::uint8_t>(byte)) * 0x100000001b3;
    return h;
}

}  // namespace statblitz::hashing
