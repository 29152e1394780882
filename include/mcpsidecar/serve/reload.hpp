#pragma once

#include "mcpsidecar/serve/config.hpp"

namespace mcpsidecar::serve {

// Where a configuration comes from.
struct ConfigSource {
  std::vector<fs::path> files;
  std::function<Config()> load;
};

// Notices when a configuration's files have changed. It compares their contents, since Kubernetes and editors
// replace a file by renaming another.
class ConfigWatch {
 public:
  ConfigWatch(const Config& at_start, ConfigSource source);

  // Call about once a second. Returns the new configuration once the files have changed and then stayed the
  // same for one call, so that none is read half-written. One that can't be used is only reported.
  std::optional<Config> poll();

 private:
  [[nodiscard]] std::vector<std::optional<std::string>> contents() const;
  [[nodiscard]] Config load() const;

  const Config& at_start_;
  ConfigSource source_;
  std::vector<std::optional<std::string>> loaded_;
  std::vector<std::optional<std::string>> seen_;
  bool has_tokens_;
};

// Whether a client could read or write `path` with the MCP tools that copy files.
bool is_under_roots(const Config& config, const fs::path& path);

}  // namespace mcpsidecar::serve
