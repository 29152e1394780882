#pragma once

#include "mcpsidecar/base/files.hpp"
#include "mcpsidecar/base/units.hpp"
#include "mcpsidecar/policy/document.hpp"

// Readers for single values of a spec. Each refuses what could mean something else to a later consumer.
namespace mcpsidecar::policy {

// Tells the user the nearest valid key, or the table where this one belongs.
void refuse_unknown_keys(const Node& table);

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

fs::path read_folder(const Node& node, const fs::path& spec_folder);
std::string read_requirements(const Node& node, const fs::path& spec_folder);

}  // namespace mcpsidecar::policy
