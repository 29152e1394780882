// Reads JSON text into nlohmann's values with RapidJSON's parser, which is several times as fast on the long
// strings of a model's conversation.
#include <rapidjson/memorystream.h>
#include <rapidjson/reader.h>

#include <nlohmann/json.hpp>

#include "mcpsidecar/base/json.hpp"
#include "mcpsidecar/base/text.hpp"

namespace mcpsidecar {
namespace {

// The parser's own validation takes longer than the parse, and misses the escape of an unpaired low
// surrogate.
bool is_utf8(std::string_view text) {
  const auto is_ascii = [](unsigned char c) { return c < 0x80; };
  for (;;) {
    text.remove_prefix(std::find_if_not(text.begin(), text.end(), is_ascii) - text.begin());
    if (text.empty()) return true;
    rapidjson::MemoryStream input(text.data(), text.size());
    if (unsigned character = 0; !rapidjson::UTF8<>::Decode(input, &character)) return false;
    text.remove_prefix(input.Tell());
  }
}

// A callback that returns false ends the parse.
// NOLINTBEGIN(bugprone-derived-method-shadowing-base-method)
class ValueBuilder : public rapidjson::BaseReaderHandler<rapidjson::UTF8<>, ValueBuilder> {
 public:
  ValueBuilder(Json& root, int max_depth) : next_(&root), max_depth_(max_depth) {}

  bool Null() { return add(nullptr); }
  bool Bool(bool value) { return add(value); }
  bool StartObject() { return open(Json::value_t::object); }
  bool StartArray() { return open(Json::value_t::array); }
  bool EndObject(size_t /*members*/) { return close(); }
  bool EndArray(size_t /*elements*/) { return close(); }

  // RapidJSON's own conversion of a fraction is inexact.
  bool RawNumber(const char* start, size_t size, bool /*copy*/) {
    const std::string_view text(start, size);
    if (const auto whole = parse_unsigned(text)) return add(*whole);
    Json number = Json::parse(text, nullptr, false);
    return number.is_number() && add(std::move(number));
  }

  bool String(const char* start, size_t size, bool /*copy*/) {
    return is_utf8({start, size}) && add(std::string(start, size));
  }

  bool Key(const char* start, size_t size, bool /*copy*/) {
    next_ = &open_.back()->get_ref<Json::object_t&>()[std::string(start, size)];
    return is_utf8({start, size});
  }

 private:
  bool add(Json value) {
    if (!open_.empty() && open_.back()->is_array()) next_ = &open_.back()->emplace_back();
    *next_ = std::move(value);
    return true;
  }

  bool open(Json::value_t type) {
    add(type);
    open_.push_back(next_);
    return std::cmp_less_equal(open_.size(), max_depth_);
  }

  bool close() {
    open_.pop_back();
    return true;
  }

  // Where the next value goes, unless that is an array's element.
  Json* next_;
  std::vector<Json*> open_;
  int max_depth_;
};
// NOLINTEND(bugprone-derived-method-shadowing-base-method)

}  // namespace

std::optional<Json> parse_json(std::string_view text, int max_depth, Bytes max_parsed_size) {
  constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
  if (text.starts_with(kByteOrderMark)) text.remove_prefix(kByteOrderMark.size());
  // RapidJSON counts a string's length in 32 bits.
  if (text.size() >= UINT32_MAX || (max_parsed_size != UINT64_MAX && parsed_size(text) > max_parsed_size))
    return std::nullopt;
  Json value;
  ValueBuilder builder(value, max_depth);
  // Strings are decoded in a copy, since RapidJSON 1.1's own buffer starts with arithmetic on a null pointer.
  std::string copy(text);
  rapidjson::InsituStringStream input(copy.data());
  constexpr unsigned kFlags = rapidjson::kParseInsituFlag | rapidjson::kParseNumbersAsStringsFlag;
  // It takes a NUL for the end of the text.
  if (rapidjson::Reader().Parse<kFlags>(input, builder).IsError() || input.Tell() != text.size())
    return std::nullopt;
  return std::make_optional(std::move(value));
}

}  // namespace mcpsidecar
