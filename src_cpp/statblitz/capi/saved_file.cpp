#include "statblitz/capi/saved_file.hpp"

#include <array>
#include <charconv>
#include <cstring>
#include <locale>

#include "statblitz/core/error.hpp"
#include "statblitz/hashing/column.hpp"

namespace statblitz::capi {
namespace {

constexpr int newest_format = 2, most_depth = 100;

/// The first `size` bytes of `rest`, which then starts after them.
std::string_view take(std::string_view& rest, std::uint64_t size) {
    require_sound(size <= rest.size(), "length");
    const std::string_view taken = rest.substr(0, size);
    rest.remove_prefix(size);
    return taken;
}

template <class T>
T take(std::string_view& rest) {
    T value;
    std::memcpy(&value, take(rest, sizeof value).data(), sizeof value);
    return value;
}

std::uint32_t crc32(std::string_view bytes) {
    static constexpr auto table = [] {
        std::array<std::uint32_t, 256> entries{};
        for (std::uint32_t i = 0; i < 256; ++i) {
            std::uint32_t& crc = entries[i] = i;
            for (int bit = 0; bit < 8; ++bit) crc = crc >> 1 ^ (crc & 1) * 0xedb88320;
        }
        return entries;
    }();
    std::uint32_t crc = ~0u;
    for (const char byte : bytes) crc = crc >> 8 ^ table[(crc ^ byte) & 0xff];
    return ~crc;
}

void append_utf8(std::string& text, std::uint32_t code) {
    const int more = (code > 0x7f) + (code > 0x7ff) + (code > 0xffff);
    text += static_cast<char>(more ? 0xff80 >> more | code >> 6 * more : code);
    for (int k = more - 1; k >= 0; --k) text += static_cast<char>(0x80 | (code >> 6 * k & 0x3f));
}

bool skips(std::string_view& rest, std::string_view start) {
    const bool is_there = rest.starts_with(start);
    if (is_there) rest.remove_prefix(start.size());
    return is_there;
}

std::uint32_t code_unit(std::string_view& rest) {
    const std::string_view digits = take(rest, 4);
    std::uint32_t code = 0;
    require_sound(std::from_chars(digits.data(), digits.data() + 4, code, 16).ptr == digits.data() + 4,
                  "JSON");
    return code;
}

/// After its opening quote.
std::string parse_text(std::string_view& rest) {
    constexpr std::string_view escapes = "bfnrt", meanings = "\b\f\n\r\t";
    std::string text;
    for (char next; (next = take<char>(rest)) != '"';) {
        if (next != '\\') {
            text += next;
        } else if ((next = take<char>(rest)) != 'u') {
            text += escapes.find(next) < escapes.size() ? meanings[escapes.find(next)] : next;
        } else if (const std::uint32_t code = code_unit(rest);
                   code >> 10 == 0xd800 >> 10 && skips(rest, "\\u")) {
            append_utf8(text, 0x10000 + ((code & 0x3ff) << 10 | (code_unit(rest) & 0x3ff)));
        } else {
            append_utf8(text, code);
        }
    }
    return text;
}

/// `save` writes no spaces.
Json parse(std::string_view& rest, int depth = 0) {
    require_sound(depth <= most_depth, "JSON");
    Json node;
    const bool is_object = skips(rest, "{");
    if (is_object || skips(rest, "[")) {
        node.type = is_object ? Json::Type::object : Json::Type::list;
        while (!skips(rest, is_object ? "}" : "]")) {
            require_sound(node.items.empty() || skips(rest, ","), "JSON");
            if (is_object) {
                require_sound(skips(rest, "\""), "JSON");
                node.keys.push_back(parse_text(rest));
                require_sound(skips(rest, ":"), "JSON");
            }
            node.items.push_back(parse(rest, depth + 1));
        }
    } else if (skips(rest, "\"")) {
        node.type = Json::Type::text;
        node.text = parse_text(rest);
    } else {
        node.text = take(rest, rest.find_first_of(",]}"));
        require_sound(!node.text.empty(), "JSON");
    }
    return node;
}

/// What follows `key` in the header of an .npy file.
std::string_view after(std::string_view header, std::string_view key) {
    take(header, header.find(key));
    return header.substr(key.size());
}

Index whole_number(std::string_view& rest) {
    Index number = -1;
    take(rest, std::from_chars(rest.data(), rest.data() + rest.size(), number).ptr - rest.data());
    require_sound(number >= 0 && number < Index{1} << 48, "array header");
    return number;
}

hashing::Cell cell_of(const StoredArray& array, Index i) {
    std::string_view bytes = array.bytes.substr(i * array.item_size, array.item_size);
    if (array.kind == 'f') return array.item_size == 4 ? take<float>(bytes) : take<double>(bytes);
    require_sound(array.item_size <= 8 && std::strchr("biu", array.kind), "type of array");
    std::uint64_t bits = 0;
    std::memcpy(&bits, bytes.data(), bytes.size());
    const Index spare = 64 - 8 * array.item_size;
    if (array.kind == 'i') return static_cast<std::int64_t>(bits << spare) >> spare;
    return bits;
}

}  // namespace

void require_sound(bool condition, std::string_view part) {
    require(condition, "this is not a whole file of statblitz.save: its ", part, " is wrong");
}

const Json* Json::find(std::string_view key) const {
    const auto found = std::ranges::find(keys, key);
    return found == keys.end() ? nullptr : &items[found - keys.begin()];
}

double Json::number() const {
    std::istringstream stream(text);
    stream.imbue(std::locale::classic());
    double value = 0;
    require_sound(type == Type::word && stream >> value && stream.eof(), "number");
    return value;
}

std::vector<double> StoredArray::numbers() const {
    std::vector<double> values(size());
    const Index rows = by_columns && shape.size() == 2 ? shape[0] : 1;
    for (Index i = 0; i < size(); ++i) {
        const hashing::Cell cell = cell_of(*this, i);
        values[i % rows * (size() / rows) + i / rows] =
            kind == 'f'   ? std::get<double>(cell)
            : kind == 'i' ? static_cast<double>(std::get<std::int64_t>(cell))
                          : static_cast<double>(std::get<std::uint64_t>(cell));
    }
    return values;
}

SavedFile::SavedFile(std::string_view rest) {
    // Each member's own header holds all that is needed, so the directory at the end is only looked for.
    while (skips(rest, "PK\3\4")) {
        take(rest, 4);
        require(take<std::uint16_t>(rest) == 0,
                "the file is compressed, and statblitz.save does not compress");
        take(rest, 4);
        const auto checksum = take<std::uint32_t>(rest);
        std::uint64_t size = take<std::uint32_t>(rest);
        take(rest, 4);
        const auto name_size = take<std::uint16_t>(rest), extra_size = take<std::uint16_t>(rest);
        const std::string name(take(rest, name_size));
        std::string_view extra = take(rest, extra_size);
        if (size == 0xffffffff) size = (take(extra, 4), take<std::uint64_t>(extra));  // Zip64
        require_sound(crc32(members_[name] = take(rest, size)) == checksum, "checksum");
    }
    require_sound(rest.starts_with("PK\1\2"), "zip structure");
    std::string_view header = member("header.json"), document = member("model.json");
    const double format = get(parse(header), "format").number();
    require(format <= newest_format, "the file is of format ", format, ", and needs a newer statblitz");
    model_ = parse(document);
    record_shared(model_);
}

std::string_view SavedFile::member(const std::string& name) const {
    require_sound(members_.contains(name), "list of members");
    return members_.at(name);
}

void SavedFile::record_shared(const Json& node) {
    if (const Json* id = node.find("$id")) shared_[id->text] = &node;
    for (const Json& item : node.items) record_shared(item);
}

const Json& SavedFile::resolved(const Json& node) const {
    const Json *kind = node.find("$"), *id = node.find("as");
    if (!kind || kind->text != "same") return node;
    require_sound(id && shared_.contains(id->text), "reference");
    return *shared_.at(id->text);
}

const Json& SavedFile::get(const Json& owner, std::string_view key) const {
    static const Json null{Json::Type::word, "null", {}, {}};
    const Json* found = owner.find(key);
    return found ? resolved(*found) : null;
}

StoredArray SavedFile::array(const Json& node) const {
    require_sound(get(node, "$").text == "array", "dense array");
    std::string_view rest = member(get(node, "file").text);
    require_sound(skips(rest, {"\x93NUMPY\1\0", 8}), "array header");
    const auto header_size = take<std::uint16_t>(rest);
    const std::string_view header = take(rest, header_size);
    std::string_view type = after(header, "'descr': '"), shape = after(header, "'shape': (");
    require_sound(take<char>(type) != '>', "byte order");
    StoredArray array{
        take<char>(type), whole_number(type), {}, after(header, "'fortran_order': ").starts_with('T'), rest};
    if (array.kind == 'U') array.item_size *= 4;
    auto size = static_cast<double>(array.item_size);
    while (!skips(shape, ")")) {
        size *= static_cast<double>(array.shape.emplace_back(whole_number(shape)));
        skips(shape, ", ") || skips(shape, ",");
    }
    require_sound(array.item_size > 0 && size == static_cast<double>(rest.size()), "size of an array");
    return array;
}

std::vector<double> SavedFile::numbers(const Json& node) const {
    if (get(node, "$").text == "array") return array(node).numbers();
    if (node.type != Json::Type::list) return {(node.find("number") ? get(node, "number") : node).number()};
    std::vector<double> values;
    for (const Json& item : node.items) values.push_back(item.number());
    return values;
}

std::vector<std::string> SavedFile::labels(const Json& node) const {
    std::vector<std::string> spellings;
    if (get(node, "$").text == "objects") {
        for (const Json& item : get(node, "items").items) {
            const Json& label = resolved(item).find("number") ? get(resolved(item), "number") : item;
            require(label.type != Json::Type::object,
                    "only text and numbers can be read as levels or classes");
            spellings.push_back(label.text);
        }
        return spellings;
    }
    const StoredArray stored = array(node);
    for (Index i = 0; i < stored.size(); ++i) {
        std::string& text = spellings.emplace_back();
        if (stored.kind == 'U') {
            std::string_view rest = stored.bytes.substr(i * stored.item_size, stored.item_size);
            while (!rest.empty()) append_utf8(text, take<std::uint32_t>(rest));
            text.resize(text.find_last_not_of('\0') + 1);
        } else if (stored.kind == 'b') {
            text = stored.bytes[i] ? "true" : "false";
        } else {
            char room[hashing::longest_number];
            text = hashing::spell(cell_of(stored, i), room);
        }
    }
    return spellings;
}

}  // namespace statblitz::capi
