#pragma once

#include "mcpsidecar/base/files.hpp"
#include "mcpsidecar/base/units.hpp"
#include "mcpsidecar/spec/broker_config.hpp"
#include "mcpsidecar/spec/debian.hpp"
#include "mcpsidecar/spec/document.hpp"
#include "mcpsidecar/spec/remote.hpp"

// Readers for single values of a spec. Each refuses a value that a later consumer could misread, such as a
// package name that looks like a flag.
namespace mcpsidecar::spec {

// Throws on an unknown key, and suggests the nearest valid key or the table where the key belongs. If the
// table's dotted key has a part that the user chose, pass the generic form (see keys_of) as `kind`.
void refuse_unknown_keys(const Node& table, const std::string& kind = "");
// Throws if `table` lacks the key. `example` is a sample value for the error's hint.
const Node& required(const Node& table, std::string_view key, std::string_view example);

Error unknown_name(const Node& node, const std::string& noun, const Strings& valid);

Bytes read_size(const Node& node, Bytes least);
Milliseconds read_duration(const Node& node);
std::uint64_t read_count(const Node& node, std::int64_t least, std::int64_t most);

Strings read_command(const Node& node);
std::string read_variable_name(const Node& node);
std::string read_image_name(const Node& node);
std::string read_apt_package(const Node& node);
std::string read_pip_package(const Node& node);
std::string read_npm_package(const Node& node);
std::string read_image_path(const Node& node);

// Reads the name of a server or an API. The name must be safe in container names, file names and URL paths.
std::string read_short_name(const Node& node);
Strings read_patterns(const Node& node);
// `url` is the table's member with the URL, if it has one. Also reads `headers` and `headers_from_host`.
Remote read_remote(const Node& table, const Node* url, std::string reason);
// The path may name a file or a folder.
fs::path read_existing_path(const Node& node, const fs::path& spec_folder);
fs::path read_folder(const Node& node, const fs::path& spec_folder);
std::string read_requirements(const Node& node, const fs::path& spec_folder);
DebianRelease read_debian(const Node& node);
Dialect read_dialect(const Node& node);

template <typename Rule>
Rule read_rule(const Node& node) {
  const std::string& entry = node.string();
  try {
    return Rule::parse(entry);
  } catch (const Error& failure) {
    throw node.error(failure.cause(), failure.hint());
  }
}

// The row of `table` whose name the node holds. `noun` says what a row is.
template <typename Row>
const Row& read_row(const Node& node, const std::vector<Row>& table, const std::string& noun) {
  Strings names;
  for (const Row& row : table) {
    if (lower(trim(node.string())) == names.emplace_back(row.name)) return row;
  }
  throw unknown_name(node, noun, names);
}

}  // namespace mcpsidecar::spec
