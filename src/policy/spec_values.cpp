#include "mcpsidecar/policy/spec_values.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <map>

#include <nlohmann/json.hpp>

namespace mcpsidecar::policy {
namespace {

// Every key of a spec, by the table that it is in.
const std::map<std::string, Strings>& schema() {
  static const std::map<std::string, Strings> kKeys{
      {"",
       {"schema_version", "capabilities", "allowed_domains", "denied_domains", "allowed_ip_addresses",
        "environment_variables", "profile", "waived_layers", "squid_proxy", "workload", "image", "limits",
        "sidecar"}},
      {"squid_proxy", {"allowed_domains", "denied_domains", "allowed_ip_addresses"}},
      {"environment_variables", {"name", "value", "from_host"}},
      {"workload", {"command", "source"}},
      {"image", {"base", "apt", "pip", "npm", "requirements", "paths", "remove_tools"}},
      {"limits",
       {"memory", "cpus", "pids", "timeout", "disk", "output", "tmp", "home", "shared_memory", "source",
        "logs", "open_files", "file_size"}},
      {"sidecar", {"resources"}},
  };
  return kKeys;
}

std::string advice_for(const std::string& name, const Strings& valid) {
  for (const auto& [table, keys] : schema()) {
    if (std::ranges::find(keys, name) == keys.end()) continue;
    if (table.empty())
      return "move it above the first [table]: a key below a table's header belongs to that table";
    return fmt::format(R"(it belongs under [{}])",
                       table == "environment_variables" ? "[" + table + "]" : table);
  }
  return suggest(name, valid);
}

// A word that starts with a letter, a digit or one of `first`, so it can never be taken for a flag.
std::string read_word(const Node& node, std::string_view what, std::string_view first, std::string_view rest,
                      std::string hint) {
  std::string word(trim(node.string()));
  if (word.size() > 255 || !is_word(word.substr(0, 1), first) || !is_word(word, rest)) {
    throw node.error(fmt::format("{} is not {}", to_text(text_prefix(word, 120)), what), std::move(hint));
  }
  return word;
}

fs::path read_path(const Node& node, const fs::path& spec_folder, fs::file_type wanted) {
  const fs::path path = spec_folder / node.string();
  std::error_code failure;
  if (node.string().empty() || fs::status(path, failure).type() != wanted) {
    throw node.error(
        fmt::format("{} is not a {}", to_text(path.string()),
                    wanted == fs::file_type::directory ? "folder" : "file"),
        contains(node.string(), "\\") ? "separate folders with /" : "paths are relative to the spec");
  }
  return fs::canonical(path);
}

}  // namespace

void refuse_unknown_keys(const Node& table) {
  const Strings& valid = schema().at(table.key());
  for (const Node& entry : table.table()) {
    if (std::ranges::find(valid, entry.name()) == valid.end())
      throw entry.error("unknown key", advice_for(entry.name(), valid));
  }
}

Bytes read_size(const Node& node, Bytes least) {
  const auto size = node.kind() == Node::Kind::kString ? parse_size(node.string()) : std::nullopt;
  if (!size)
    throw node.error(fmt::format("{} is not a size with a unit", to_text(node.to_json())),
                     R"(write "512m" or "2g")");
  if (*size < least) throw node.error(fmt::format("must be at least {}", format_size(least)));
  return *size;
}

Milliseconds read_duration(const Node& node) {
  constexpr Milliseconds kLongest = std::chrono::days(365);
  const auto time = node.kind() == Node::Kind::kString ? parse_duration(node.string()) : std::nullopt;
  if (!time)
    throw node.error(fmt::format("{} is not a time with a unit", to_text(node.to_json())),
                     R"(write "90s", "10m" or "2h")");
  if (time->count() == 0 || *time > kLongest) throw node.error("must be between 1 ms and 365 days");
  return *time;
}

std::uint64_t read_count(const Node& node, std::int64_t least, std::int64_t most) {
  if (node.integer() < least || node.integer() > most)
    throw node.error(fmt::format("must be between {} and {}", least, most));
  return static_cast<std::uint64_t>(node.integer());
}

Strings read_command(const Node& node) {
  if (node.kind() == Node::Kind::kString) {
    throw node.error(
        "expected a list of words, found a string",
        fmt::format("no shell reads it: write command = {}", to_text(split(node.string(), ' '))));
  }
  Strings words;
  for (const Node& word : node.array()) words.push_back(word.string());
  if (words.empty() || words.front().empty()) throw node.error("it names no program");
  return words;
}

std::string read_variable_name(const Node& node) {
  std::string name = read_word(node, "a variable name", "_", "_", "use letters, digits and _");
  if (std::isdigit(static_cast<unsigned char>(name.front())) != 0)
    throw node.error("a variable name can't start with a digit");
  return name;
}

std::string read_image_name(const Node& node) {
  return read_word(node, "an image name", "", "._-/:@",
                   R"(write it as for docker pull, such as "node:22-slim")");
}

std::string read_apt_package(const Node& node) {
  return read_word(node, "a Debian package", "", ".+-=:~/",
                   R"(write "git" or "git=VERSION", each in its own quotes)");
}

std::string read_pip_package(const Node& node) {
  return read_word(node, "a pip requirement", "", "._-[],<>=!~*+ ",
                   R"(write "requests" or "requests==2.32.3"; URLs and markers go in a requirements file)");
}

std::string read_npm_package(const Node& node) {
  return read_word(node, "an npm package", "@", "._-/@^~<>=*+",
                   R"(write "typescript" or "@scope/name@1.2.3")");
}

std::string read_image_path(const Node& node) {
  const fs::path path =
      (fs::path(read_word(node, "an absolute path", "/", "._-/+@ ", R"(write "/app")")) / "")
          .lexically_normal();
  const std::string folder = path.string();
  if (!path.is_absolute()) throw node.error("expected an absolute path", R"(write "/app")");
  for (const std::string_view closed : {"/dev/", "/proc/", "/sys/", "/tmp/", "/sandbox-"}) {
    if (folder.starts_with(closed) || folder == "/") {
      throw node.error(fmt::format("{} is not a folder of the image alone", to_text(folder)),
                       "name each folder that the program needs");
    }
  }
  return path.parent_path().string();
}

fs::path read_folder(const Node& node, const fs::path& spec_folder) {
  return read_path(node, spec_folder, fs::file_type::directory);
}

std::string read_requirements(const Node& node, const fs::path& spec_folder) {
  const fs::path file = read_path(node, spec_folder, fs::file_type::regular);
  std::string text = read_file(file, 4 * kMiB);
  // The file goes into an image layer and the record.
  int line = 1;
  for (std::string_view rest = text; !rest.empty(); ++line) {
    const auto [written, after] = split_once(rest, '\n');
    rest = after;
    const size_t scheme = written.find("://");
    if (scheme == std::string_view::npos || trim(written).starts_with('#')) continue;
    const std::string_view location =
        written.substr(scheme + 3, written.find_first_of("/ ", scheme + 3) - scheme - 3);
    if (contains(location, "@") && !location.starts_with("git@")) {
      throw node.error(fmt::format("line {} of {} has a credential in a URL, which would stay in the image",
                                   line, file.string()),
                       "put it in PIP_INDEX_URL or PIP_EXTRA_INDEX_URL on the host: builds use those without "
                       "storing them");
    }
  }
  return text;
}

}  // namespace mcpsidecar::policy
