#pragma once

#include <set>

#include "mcpsidecar/spec/spec.hpp"
#include "mcpsidecar/spec/values.hpp"

namespace mcpsidecar::spec {

// Readers for whole tables of a spec. Each fills in its part of `spec` from `root`, which is the whole file
// or one stdio server's entry.

// The keys that a workload and a stdio server share: profile, allow-lists, image and limits.
void read_sandbox(const Node& root, Spec& spec, const fs::path& folder);
// The sandbox's access to the host. Of these readers, only read_mounts() also applies to a stdio server.
void read_mounts(const Node& root, Spec& spec, const fs::path& folder);
void read_workspace(const Node& root, Spec& spec, const fs::path& folder);
void read_caches(const Node& root, Spec& spec);
void read_host_services(const Node& root, Spec& spec);
void read_mcp(const Node& root, Spec& spec, const fs::path& folder);
void read_model(const Node& root, Spec& spec);
void read_credentials(const Node& root, Spec& spec);
void read_git_remotes(const Node& root, Spec& spec);

void read_code_execution(const Node& root, Spec& spec);
void read_image(const Node& root, Spec& spec, const fs::path& folder);

// Merges in what `agent` adds. Throws if the file has settings for another agent, which would be misapplied.
void add_agent_flags(Node& root, std::string_view flags);
// The first comes before the sandbox's and the model's keys, whose defaults it sets. The second comes last.
void read_agent(const Node& root, Spec& spec, const fs::path& folder);
void check_agent(Spec& spec);

// The table `name`, or an empty table if there is none. Throws on an unknown key. `kind` is as for
// refuse_unknown_keys().
const Node& section(const Node& parent, std::string_view name, const std::string& kind = "");
// The tables of the array [[name]]. Throws on an unknown key.
const std::vector<Node>& entries(const Node& parent, std::string_view name);

template <typename T, typename Reader>
void read_value(const Node& table, std::string_view key, Stated<T>& into, Reader reader) {
  if (const Node* node = table.find(key)) into = {reader(*node), node->line()};
}

// Adds the entries that `into` lacks.
template <typename T, typename Reader>
void read_list(const Node& table, std::string_view key, StatedList<T>& into, Reader reader) {
  const Node* list = table.find(key);
  if (list == nullptr) return;
  std::set<T> seen;
  for (const auto& earlier : into) seen.insert(earlier.value);
  for (const Node& entry : list->array()) {
    T value = reader(entry);
    if (seen.insert(value).second) into.push_back({std::move(value), entry.line()});
  }
}

}  // namespace mcpsidecar::spec
