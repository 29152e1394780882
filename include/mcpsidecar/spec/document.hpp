#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "mcpsidecar/base/error.hpp"
#include "mcpsidecar/base/json.hpp"
#include "mcpsidecar/base/text.hpp"

namespace mcpsidecar::spec {

// The line number given to a value that comes from a command-line flag.
inline constexpr int kCommandLine = -1;

// One value of a TOML file, with its location. An accessor of the wrong type throws an error that gives the
// location.
class Node {
 public:
  enum class Kind { kTable, kArray, kString, kInteger, kFloat, kBoolean, kDate };

  // A place in the text. Both count from 1, and columns are code points.
  struct Position {
    int line = 0;
    int column = 0;
  };

  static Node parse_toml(std::string_view text, const std::string& file);
  // Merges in the command-line flags, given as TOML. Lists are appended to. A scalar, or a list entry with
  // the same name, is replaced.
  void add_flags(std::string_view text);

  [[nodiscard]] Kind kind() const { return kind_; }
  [[nodiscard]] int line() const { return line_; }
  // The position just past the value's last character. For a table with a [header], just past the header.
  [[nodiscard]] Position end() const { return end_; }
  [[nodiscard]] bool has_header() const { return has_header_; }
  [[nodiscard]] const std::string& name() const { return name_; }
  // The dotted key.
  [[nodiscard]] const std::string& key() const { return key_; }

  [[nodiscard]] const std::string& string() const;
  [[nodiscard]] std::int64_t integer() const;
  [[nodiscard]] double number() const;
  [[nodiscard]] bool boolean() const;
  [[nodiscard]] const std::vector<Node>& array() const;
  // In the order written.
  [[nodiscard]] const std::vector<Node>& table() const;
  // A member of this table, or null.
  [[nodiscard]] const Node* find(std::string_view name) const;

  [[nodiscard]] Json to_json() const;
  [[nodiscard]] Error error(std::string cause, std::string hint = {}) const;

 private:
  friend struct NodeBuilder;
  void expect(Kind wanted) const;
  void merge(Node added);

  std::shared_ptr<const std::string> file_;
  int line_ = 0;
  Position end_;
  bool has_header_ = false;
  std::string name_;
  std::string key_;
  Kind kind_ = Kind::kTable;
  std::string text_;
  std::int64_t integer_ = 0;
  double float_ = 0;
  std::vector<Node> children_;
};

// The TOML `text` without these top-level keys. Its comments and layout are lost.
std::string toml_without(std::string_view text, const Strings& keys);

// "FILE:LINE: KEY: CAUSE"
Error spec_error(std::string_view file, int line, std::string_view key, std::string cause,
                 std::string hint = {});

}  // namespace mcpsidecar::spec
