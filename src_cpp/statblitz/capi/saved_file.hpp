// Reads the files of `statblitz.save`: a zip, without compression, of JSON and .npy arrays. Nothing in one is
// trusted. python/statblitz/_storage has the format.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "statblitz/core/array.hpp"

namespace statblitz::capi {

struct Json {
    enum class Type {
        word,
        text,
        list,
        object
    } type = Type::word;  // a word is a number, true, false or null
    std::string text;
    std::vector<std::string> keys;
    std::vector<Json> items;

    bool is_null() const { return type == Type::word && text == "null"; }
    const Json* find(std::string_view key) const;
    double number() const;
};

struct StoredArray {
    char kind;  // NumPy's
    Index item_size;
    std::vector<Index> shape;
    bool by_columns;
    std::string_view bytes;

    Index size() const { return length(bytes) / item_size; }
    /// In the order of the rows.
    std::vector<double> numbers() const;
};

/// It views the bytes that it is given.
class SavedFile {
public:
    explicit SavedFile(std::string_view bytes);

    const Json& model() const { return model_; }
    /// The value that an entry stands for, which is elsewhere if it occurs twice; null if there is none.
    const Json& get(const Json& owner, std::string_view key) const;
    const Json& resolved(const Json& node) const;
    StoredArray array(const Json& node) const;
    /// Of an array, a list or one number.
    std::vector<double> numbers(const Json& node) const;
    /// The spellings of labels, as in JSON but without quotes.
    std::vector<std::string> labels(const Json& node) const;

private:
    std::string_view member(const std::string& name) const;
    void record_shared(const Json& node);

    std::map<std::string, std::string_view> members_;
    Json model_;
    std::map<std::string, const Json*> shared_;
};

/// Throws unless a part of the file is as `save` writes it.
void require_sound(bool condition, std::string_view part);

}  // namespace statblitz::capi
