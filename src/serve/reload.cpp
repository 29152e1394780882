#include "mcpsidecar/serve/reload.hpp"

#include <algorithm>

#include "mcpsidecar/base/log.hpp"

namespace mcpsidecar::serve {

bool is_under_roots(const Config& config, const fs::path& path) {
  return config.roots && std::ranges::any_of(*config.roots, [&](const fs::path& root) {
           return is_within(real_path(path), real_path(root));
         });
}

ConfigWatch::ConfigWatch(const Config& at_start, ConfigSource source)
    : at_start_(at_start), source_(std::move(source)), has_tokens_(!at_start.tokens.empty()) {
  // A pipe, such as that of `--config <(…)`, can't be read again.
  if (!std::ranges::all_of(source_.files, [](const fs::path& file) { return fs::is_regular_file(file); }))
    source_.files.clear();
  const auto exposed = std::ranges::find_if(
      source_.files, [&](const fs::path& file) { return is_under_roots(at_start, file); });
  if (exposed != source_.files.end()) {
    log::warning("{} is under a root, where clients can read and write it, so it is never reloaded",
                 exposed->string());
    source_.files.clear();
  }
  loaded_ = seen_ = contents();
}

std::vector<std::optional<std::string>> ConfigWatch::contents() const {
  std::vector<std::optional<std::string>> texts;
  std::ranges::transform(source_.files, std::back_inserter(texts), try_read_file);
  return texts;
}

Config ConfigWatch::load() const {
  Config next = source_.load();
  if (has_tokens_ && next.tokens.empty()) throw Error("it has no token left, so anyone could run code");
  if (next.sessions.in_pods != at_start_.sessions.in_pods) throw Error("another engine needs a restart");
  if (next.cluster.deadline > at_start_.cluster.deadline)
    throw Error("on Kubernetes, a longer lifetime needs a restart");
  next.sessions.shared = at_start_.sessions.shared;
  for (Token& token : next.tokens) token.owner.rules.shared = at_start_.sessions.shared;
  return next;
}

std::optional<Config> ConfigWatch::poll() {
  const auto now = contents();
  if (now != std::exchange(seen_, now) || now == loaded_) return std::nullopt;
  loaded_ = now;
  try {
    Config next = load();
    has_tokens_ = !next.tokens.empty();
    return next;
  } catch (const std::exception& error) {
    log::warning("the configuration has changed, but the earlier one stays in force: {}\n{}", error.what(),
                 hint_of(error));
    return std::nullopt;
  }
}

}  // namespace mcpsidecar::serve
