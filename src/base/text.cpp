#include "mcpsidecar/base/text.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <numeric>
#include <utility>

#include <boost/algorithm/hex.hpp>

#include "mcpsidecar/base/error.hpp"

namespace mcpsidecar {
namespace {

bool is_control(unsigned char c) { return c < 0x20 || c == 0x7f; }
bool starts_code_point(char c) { return (static_cast<unsigned char>(c) & 0xc0U) != 0x80; }

size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j <= b.size(); ++j) {
      const size_t best = std::min({row[j] + 1, row[j - 1] + 1, diagonal + (letter == b[j - 1] ? 0 : 1)});
      diagonal = std::exchange(row[j], best);
    }
  }
  return row.back();
}

}  // namespace

std::string_view trim(std::string_view text) {
  const size_t first = text.find_first_not_of(" \t\r\n");
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(" \t\r\n") - first + 1);
}

std::string lower(std::string_view text) {
  std::string result(text);
  for (char& c : result) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  return result;
}

bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

bool is_word(std::string_view text, std::string_view extra) {
  return !text.empty() && std::ranges::all_of(text, [&](char c) {
    return std::isalnum(static_cast<unsigned char>(c)) != 0 || extra.find(c) != std::string_view::npos;
  });
}

bool has_control_characters(std::string_view text) { return std::ranges::any_of(text, is_control); }

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> pieces;
  while (!text.empty()) {
    const auto [piece, rest] = split_once(text, separator);
    if (!piece.empty()) pieces.push_back(piece);
    text = rest;
  }
  return pieces;
}

std::pair<std::string_view, std::string_view> split_once(std::string_view text, char separator) {
  const size_t at = text.find(separator);
  if (at == std::string_view::npos) return {text, {}};
  return {text.substr(0, at), text.substr(at + 1)};
}

std::optional<std::uint64_t> parse_unsigned(std::string_view text, int base) {
  std::uint64_t value = 0;
  const auto [end, failure] = std::from_chars(text.data(), text.data() + text.size(), value, base);
  if (failure != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return value;
}

size_t text_length(std::string_view utf8) {
  return static_cast<size_t>(std::ranges::count_if(utf8, starts_code_point));
}

std::string_view text_prefix(std::string_view utf8, size_t length) {
  for (size_t i = 0; i < utf8.size(); ++i) {
    if (starts_code_point(utf8[i]) && length-- == 0) return utf8.substr(0, i);
  }
  return utf8;
}

std::string printable(std::string_view text, bool keep_lines) {
  std::string result;
  for (size_t i = 0; i < text.size(); ++i) {
    // U+202A to U+202E and U+2066 to U+2069 would reorder the rest of the line.
    if (const std::string_view next = text.substr(i, 3);
        next.size() == 3 && ((next >= "\xe2\x80\xaa" && next <= "\xe2\x80\xae") ||
                             (next >= "\xe2\x81\xa6" && next <= "\xe2\x81\xa9"))) {
      result += fmt::format("\\u{:04x}", 0x2000 | ((next[1] & 0x3f) << 6) | (next[2] & 0x3f));
      i += 2;
      continue;
    }
    auto c = static_cast<unsigned char>(text[i]);
    // U+0080 to U+009F are controls too: U+009B starts an escape sequence.
    const std::string_view pair = text.substr(i, 2);
    const bool c1 = pair >= "\xc2\x80" && pair <= "\xc2\x9f";
    if (c1) c = static_cast<unsigned char>(text[++i]);
    const bool kept = keep_lines && (c == '\n' || c == '\t');
    if (c1 || (is_control(c) && !kept)) {
      result += fmt::format("\\x{:02x}", c);
    } else {
      result += text[i];
    }
  }
  return result;
}

std::string last_lines(std::string_view text, size_t count) {
  std::vector<std::string_view> lines = split(trim(text), '\n');
  if (lines.size() > count) lines.erase(lines.begin(), lines.end() - static_cast<std::ptrdiff_t>(count));
  for (auto& line : lines) line = trim(line);
  return fmt::format("{}", fmt::join(lines, "\n"));
}

std::string shell_quote(std::string_view word) {
  if (is_word(word, "_-./:=,@%+")) return std::string(word);
  std::string quoted = "'";
  for (const char c : word) quoted += c == '\'' ? std::string("'\\''") : std::string(1, c);
  return quoted + "'";
}

std::string count_of(size_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string suggest(std::string_view given, const Strings& valid) {
  const std::string wanted = lower(given.substr(0, 64));
  const auto distance = [&](const std::string& name) {
    const bool related = wanted.size() >= 3 && (contains(name, wanted) || contains(wanted, name));
    const size_t edits = edit_distance(wanted, name);
    return std::pair(edits > std::max<size_t>(2, name.size() / 3) && !related, edits);
  };
  const auto nearest = std::ranges::min_element(valid, {}, distance);
  if (nearest != valid.end() && !distance(*nearest).first)
    return fmt::format("did you mean \"{}\"?", *nearest);
  return fmt::format("valid names: {}", fmt::join(valid, ", "));
}

void LineSplitter::feed(std::string_view bytes) {
  while (!bytes.empty()) {
    const auto [part, rest] = split_once(bytes, '\n');
    const bool ended = part.size() < bytes.size();
    bytes = rest;
    if (!skipping_) line_ += part;
    if (line_.size() > limit_) {
      skipping_ = true;
      handler_(std::exchange(line_, {}).substr(0, limit_), false);
    }
    if (ended && !std::exchange(skipping_, false)) {
      if (line_.ends_with('\r')) line_.pop_back();
      handler_(std::exchange(line_, {}), true);
    }
  }
}

void LineSplitter::finish() {
  if (!line_.empty()) feed("\n");
}

std::string to_hex(std::string_view bytes) { return boost::algorithm::hex_lower(std::string(bytes)); }

std::string random_hex(size_t bytes) {
  std::string random(bytes, '\0');
  if (::getentropy(random.data(), bytes) != 0) throw system_error("get", "random bytes");
  return to_hex(random);
}

}  // namespace mcpsidecar
