#include "mcpsidecar/run/user_files.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include <nlohmann/json.hpp>

#include "mcpsidecar/base/log.hpp"

namespace mcpsidecar::run {
namespace {

constexpr Bytes kMaxBroughtBytes = 16 * kMiB;
constexpr size_t kMaxBroughtEntries = 4000;

// How well-known tokens start. The last is a JWT.
constexpr auto kTokenPrefixes =
    std::to_array<std::string_view>({"sk-", "ghp_", "gho_", "ghu_", "ghs_", "github_pat_", "glpat-", "xoxb-",
                                     "xoxp-", "AKIA", "AIza", "hf_", "npm_", "pypi-", "eyJ"});

// Unlike an example or a name that starts alike, a token has a long run of mixed letters and digits.
bool is_token(std::string_view word) {
  constexpr size_t kShortestRun = 16;
  const auto is_random = [](std::string_view run) {
    return run.size() >= kShortestRun && run.find_first_of("0123456789") != std::string_view::npos;
  };
  std::string spaced(word);
  std::ranges::replace(spaced, '_', '-');
  // AWS's documentation has keys that end so.
  return !word.ends_with("EXAMPLE") && std::ranges::any_of(kTokenPrefixes, [&](std::string_view prefix) {
    return word.starts_with(prefix);
  }) && std::ranges::any_of(split(spaced, '-'), is_random);
}

bool has_token(std::string text) {
  if (contains(text, "PRIVATE KEY-----")) return true;
  std::ranges::replace_if(text, [](const char& c) { return !is_word({&c, 1}, "-_"); }, ' ');
  return std::ranges::any_of(split(text, ' '), is_token);
}

class UserFiles {
 public:
  UserFiles(const spec::AgentPreset& preset, const Environment& host)
      : preset_(preset), host_(host), home_(host_variable("HOME").value_or("/")) {}

  void add(const std::string& name) {
    const fs::path path = home_ / name;
    if (!fs::exists(path)) throw Error("bring in", path.string(), "there is no such file or folder");
    if (!fs::is_directory(path)) return add_file(name, without_dropped_keys(path, read(path)));
    // A loop of links ends at the limit on entries, or at the kernel's on links.
    for (const auto& entry :
         fs::recursive_directory_iterator(path, fs::directory_options::follow_directory_symlink)) {
      const fs::path inner = entry.path().lexically_relative(home_);
      if (std::ranges::count(inner, ".git") != 0) continue;
      if (++entries_ > kMaxBroughtEntries)
        throw Error("bring in", path.string(),
                    fmt::format("more than {} files and folders would go in", kMaxBroughtEntries));
      if (const std::string file = inner.filename(); file == ".env" || file.starts_with(".env."))
        log::status("{} stays out", entry.path().string());
      else if (entry.is_regular_file())
        add_file(inner, read(entry.path()));
    }
  }

  std::vector<spec::HomeFile> files;

 private:
  std::string read(const fs::path& path) {
    std::error_code absent;
    const auto is_it = [&](const std::string& login) { return fs::equivalent(path, home_ / login, absent); };
    if (std::ranges::any_of(preset_.login_files, is_it) || is_within(real_path(path), state_root()))
      throw Error("bring in", path.string(), "it is a link to a login or a key",
                  "credentials are never brought in");
    if (!fs::is_regular_file(path)) throw Error("bring in", path.string(), "it is not a regular file");
    bytes_ += fs::file_size(path);
    if (bytes_ > kMaxBroughtBytes)
      throw Error("bring in", path.string(),
                  fmt::format("more than {} would go in", format_size(kMaxBroughtBytes)));
    return read_file(path, kMaxBroughtBytes);
  }

  [[nodiscard]] std::string without_dropped_keys(const fs::path& path, const std::string& text) const {
    const bool is_toml = path.extension() == ".toml";
    if (!is_toml && path.extension() != ".json") return text;
    auto settings = is_toml ? spec::Node::parse_toml(text, path).to_json() : parse_json(text);
    if (!settings || !settings->is_object())
      throw Error("bring in", path.string(),
                  "it is not a JSON object in UTF-8, so it can't be checked for credentials");
    Strings dropped;
    std::ranges::copy_if(preset_.dropped_keys, std::back_inserter(dropped),
                         [&](const std::string& key) { return settings->erase(key) != 0; });
    if (dropped.empty()) return text;
    log::status("{} goes in without {}", path.string(), fmt::join(dropped, ", "));
    return is_toml ? spec::toml_without(text, dropped) : to_document(*settings);
  }

  [[nodiscard]] bool has_secret_of_host(std::string_view text) const {
    constexpr size_t kShortest = 16;
    return std::ranges::any_of(host_, [&](const auto& variable) {
      const auto& [name, value] = variable;
      const bool is_secret = name.ends_with("_KEY") || name.ends_with("TOKEN") || name.ends_with("SECRET") ||
                             name.ends_with("PASSWORD");
      return is_secret && trim(value).size() >= kShortest && contains(text, trim(value));
    });
  }

  void add_file(const std::string& name, std::string content) {
    const fs::path path = home_ / name;
    if (has_token(content) || has_secret_of_host(content)) {
      const auto lines = split(content, '\n');
      const auto line = std::ranges::find_if(lines, [&](std::string_view each) {
        return has_token(std::string(each)) || has_secret_of_host(each);
      });
      throw Error(
          "bring in", path.string(), "it seems to hold a key or a token",
          fmt::format("credentials are never brought in: take it out of {}",
                      line == lines.end()
                          ? "that file"
                          : fmt::format("line {}", std::count(content.c_str(), line->data(), '\n') + 1)));
    }
    files.push_back(
        {.path = name,
         .content = std::move(content),
         .executable = (fs::status(path).permissions() & fs::perms::owner_exec) != fs::perms::none});
  }

  const spec::AgentPreset& preset_;
  const Environment& host_;
  const fs::path home_;
  Bytes bytes_ = 0;
  size_t entries_ = 0;
};

}  // namespace

std::vector<spec::HomeFile> read_user_files(const spec::AgentSpec& agent, const Environment& host) {
  UserFiles user(agent.preset, host);
  for (const auto& [name, line] : agent.brought) {
    try {
      user.add(name);
    } catch (const fs::filesystem_error& failure) {
      throw Error("bring in", "~/" + name, failure.code().message());
    }
  }
  return std::move(user.files);
}

}  // namespace mcpsidecar::run
