#include "mcpsidecar/spec/document.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <sstream>

#include <nlohmann/json.hpp>

#include "toml.hpp"

namespace mcpsidecar::spec {
namespace {

// The TOML library recurses once for each part of a dotted key, with no limit of its own.
void refuse_deep_keys(std::string_view text, const std::string& file) {
  constexpr int kMaxDots = 1024;
  int line = 1;
  int dots = 0;
  for (const char c : text) {
    if (c == '\n') ++line;
    dots = c == '\n' || c == ',' ? 0 : dots + static_cast<int>(c == '.');
    if (dots > kMaxDots)
      throw spec_error(file, line, "", "this line has more than 1024 dots in one key or value");
  }
}

std::string_view describe(Node::Kind kind) {
  constexpr std::array<std::string_view, 7> kNames{"a table",  "a list",        "a string", "a whole number",
                                                   "a number", "true or false", "a date"};
  return kNames.at(static_cast<size_t>(kind));
}

}  // namespace

struct NodeBuilder {
  std::shared_ptr<const std::string> file;
  bool from_flags = false;

  [[nodiscard]] Node build(const toml::node& source, std::string name, std::string key) const {
    Node node;
    node.file_ = file;
    node.line_ = from_flags ? kCommandLine : static_cast<int>(source.source().begin.line);
    node.end_ = {static_cast<int>(source.source().end.line), static_cast<int>(source.source().end.column)};
    node.name_ = std::move(name);
    node.key_ = std::move(key);
    if (const auto* table = source.as_table()) {
      node.has_header_ = !table->is_inline() && source.source().begin.column == 1;
      for (const auto& [child_name, child] : *table) {
        const std::string part(child_name.str());
        node.children_.push_back(build(child, part, node.key_.empty() ? part : node.key_ + "." + part));
      }
      std::ranges::stable_sort(node.children_, {}, &Node::line_);
    } else if (const auto* array = source.as_array()) {
      node.kind_ = Node::Kind::kArray;
      for (const auto& child : *array) node.children_.push_back(build(child, node.name_, node.key_));
    } else if (const auto* text = source.as_string()) {
      node.kind_ = Node::Kind::kString;
      node.text_ = text->get();
    } else if (const auto* integer = source.as_integer()) {
      node.kind_ = Node::Kind::kInteger;
      node.integer_ = integer->get();
    } else if (const auto* real = source.as_floating_point()) {
      node.kind_ = Node::Kind::kFloat;
      node.float_ = real->get();
    } else if (const auto* boolean = source.as_boolean()) {
      node.kind_ = Node::Kind::kBoolean;
      node.integer_ = boolean->get() ? 1 : 0;
    } else {
      node.kind_ = Node::Kind::kDate;
    }
    return node;
  }
};

Node Node::parse_toml(std::string_view text, const std::string& file) {
  if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff")) {
    throw spec_error(file, 1, "", "the file is UTF-16, and TOML is UTF-8", "save it as UTF-8");
  }
  refuse_deep_keys(text, file);
  try {
    return NodeBuilder{std::make_shared<const std::string>(file)}.build(toml::parse(text), "", "");
  } catch (const toml::parse_error& failure) {
    const int line = static_cast<int>(failure.source().begin.line);
    std::string_view rest = text;
    for (int i = 1; i < line; ++i) rest = split_once(rest, '\n').second;
    const std::string_view written = text_prefix(trim(split_once(rest, '\n').first), 120);
    std::string hint = written.empty() ? "" : fmt::format("the line reads: {}", written);
    if (!file.ends_with(".toml")) hint += "\nthis file was read as the spec; a command goes after `--`";
    if (contains(written, "\u201c") || contains(written, "\u2018"))
      hint += "\nuse straight quotes, not curly ones";
    if (contains(written, "\u00a0")) hint += "\nit has a no-break space: retype the spaces";
    throw spec_error(file, line, "", std::string(failure.description()), hint);
  }
}

void Node::add_flags(std::string_view text) {
  if (!text.empty()) merge(NodeBuilder{file_, true}.build(toml::parse(text), "", ""));
}

void Node::merge(Node added) {
  if (added.kind_ != Kind::kTable && added.kind_ != Kind::kArray) {
    *this = std::move(added);
    return;
  }
  expect(added.kind_);
  const auto identity = [this](const Node& child) {
    const Node* name = kind_ == Kind::kArray && child.kind_ == Kind::kTable ? child.find("name") : nullptr;
    return kind_ == Kind::kTable ? child.name_ : name != nullptr ? name->text_ : "";
  };
  for (Node& child : added.children_) {
    const auto same =
        identity(child).empty() ? children_.end() : std::ranges::find(children_, identity(child), identity);
    if (same == children_.end())
      children_.push_back(std::move(child));
    else if (kind_ == Kind::kTable)
      same->merge(std::move(child));
    else
      *same = std::move(child);
  }
}

void Node::expect(Kind wanted) const {
  if (kind_ == wanted) return;
  std::string hint;
  if (wanted == Kind::kArray && kind_ == Kind::kString)
    hint = fmt::format("write {} = [{}]", name_, to_text(text_));
  if (wanted == Kind::kArray && kind_ == Kind::kTable)
    hint = fmt::format("write [[{}]], with two brackets", key_);
  if (wanted == Kind::kString && kind_ != Kind::kArray && kind_ != Kind::kTable)
    hint = "put the value in quotes";
  if (wanted != Kind::kArray && wanted != Kind::kTable && kind_ == Kind::kString)
    hint = "leave out the quotes";
  throw error(fmt::format("expected {}, found {}", describe(wanted), describe(kind_)), hint);
}

const std::string& Node::string() const {
  expect(Kind::kString);
  if (text_.find('\0') != std::string::npos) throw error("a value can't hold a NUL character");
  return text_;
}

std::int64_t Node::integer() const {
  expect(Kind::kInteger);
  return integer_;
}

double Node::number() const {
  if (kind_ == Kind::kInteger) return static_cast<double>(integer_);
  expect(Kind::kFloat);
  return float_;
}

bool Node::boolean() const {
  expect(Kind::kBoolean);
  return integer_ != 0;
}

const std::vector<Node>& Node::array() const {
  expect(Kind::kArray);
  return children_;
}

const std::vector<Node>& Node::table() const {
  expect(Kind::kTable);
  return children_;
}

const Node* Node::find(std::string_view name) const {
  const auto found = std::ranges::find(table(), name, &Node::name_);
  return found == children_.end() ? nullptr : &*found;
}

Json Node::to_json() const {
  if (kind_ == Kind::kInteger) return integer_;
  if (kind_ == Kind::kFloat) return float_;
  if (kind_ == Kind::kBoolean) return integer_ != 0;
  if (kind_ != Kind::kTable && kind_ != Kind::kArray) return text_;
  Json value = kind_ == Kind::kTable ? Json::object() : Json::array();
  for (const Node& child : children_) {
    (kind_ == Kind::kTable ? value[child.name_] : value.emplace_back()) = child.to_json();
  }
  return value;
}

Error Node::error(std::string cause, std::string hint) const {
  return spec_error(*file_, line_, key_, std::move(cause), std::move(hint));
}

std::string toml_without(std::string_view text, const Strings& keys) {
  toml::table table = toml::parse(text);
  for (const std::string& key : keys) table.erase(key);
  std::ostringstream written;
  written << table << '\n';
  return written.str();
}

Error spec_error(std::string_view file, int line, std::string_view key, std::string cause, std::string hint) {
  const std::string place = line == kCommandLine ? "the command line" : fmt::format("{}:{}", file, line);
  return {"", fmt::format("{}{}{}", place, key.empty() ? "" : ": ", printable(key)), std::move(cause),
          std::move(hint)};
}

}  // namespace mcpsidecar::spec
