#include "mcpsidecar/spec/values.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <map>
#include <set>

#include <nlohmann/json.hpp>

#include "mcpsidecar/base/environment.hpp"
#include "mcpsidecar/spec/keys.hpp"

namespace mcpsidecar::spec {
namespace {

std::string advice_for(const std::string& name, const std::string& kind) {
  const auto has = [&](const std::string& table) { return std::ranges::count(keys_of(table), name) != 0; };
  if (kind == "mcp.servers" && name == "args") return "put the arguments in `command`, after the program";
  if (kind == "mcp.servers" && (has("image") || has("mcp.servers.limits")))
    return fmt::format("write {}.{} = ...", has("image") ? "image" : "limits", name);
  if (kind.starts_with("mcp.servers.") && has("mcp.servers"))
    return "move it up, under [[mcp.servers]]: a key below a table's header belongs to that table";
  if (kind.starts_with("mcp.servers.") && !has("")) return suggest(name, keys_of(kind));
  const auto table = table_with(name);
  if (!table) return suggest(name, keys_of(kind));
  if (table->empty())
    return "move it above the first [table]: a key below a table's header belongs to that table";
  return fmt::format("it belongs under [{}]", repeats(*table) ? "[" + *table + "]" : *table);
}

Header read_header(const Node& node, bool from_host) {
  static const std::set<std::string> kOurs{"host", "content-length", "transfer-encoding", "connection",
                                           "accept-encoding"};
  Header header{lower(node.name()), std::string(trim(node.string()))};
  if (!is_word(header.name, "-_.") || kOurs.contains(header.name))
    throw node.error("this is no header that can be set");
  if (has_control_characters(header.before))
    throw node.error("a header can't hold a line break or a control character");
  const std::string value = header.before;
  const size_t open = value.find("${");
  if (!from_host && open != std::string::npos)
    throw node.error("`headers` are sent as written", "for a variable, use headers_from_host");
  if (!from_host) return header;
  const size_t close = value.find('}', open);
  header.before.clear();
  header.variable = value;
  if (close != std::string::npos)
    header = {header.name, value.substr(0, open), value.substr(open + 2, close - open - 2),
              value.substr(close + 1)};
  // The value isn't quoted back, since it may be the secret itself.
  if (!is_word(header.variable, "_") || contains(header.after, "${"))
    throw node.error("expected the name of one host variable",
                     R"(write "API_TOKEN", or "Bearer ${API_TOKEN}")");
  return header;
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

void refuse_unknown_keys(const Node& table, const std::string& kind) {
  const std::string& which = kind.empty() ? table.key() : kind;
  const Strings known = keys_of(which);
  for (const Node& entry : table.table()) {
    if (std::ranges::count(known, entry.name()) == 0)
      throw entry.error("unknown key", advice_for(entry.name(), which));
  }
}

const Node& required(const Node& table, std::string_view key, std::string_view example) {
  if (const Node* node = table.find(key)) return *node;
  throw table.error(fmt::format("this entry has no `{}`", key), fmt::format("add {} = {}", key, example));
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
  const std::string written(trim(node.string()));
  if (!written.starts_with('/') || written.size() > 255 || has_control_characters(written) ||
      contains(written, "\\")) {
    throw node.error(fmt::format("{} is not an absolute path", to_text(text_prefix(written, 120))),
                     R"(write "/app", in at most 255 bytes)");
  }
  const fs::path path = (fs::path(written) / "").lexically_normal();
  const std::string folder = path.string();
  for (const std::string_view closed : {"/dev/", "/proc/", "/sys/", "/tmp/", "/sandbox-"}) {
    if (folder.starts_with(closed) || folder == "/" || folder == "/*/") {
      throw node.error(fmt::format("{} is not a folder of the image alone", to_text(folder)),
                       "name each folder that the program needs");
    }
  }
  return path.parent_path().string();
}

std::string read_short_name(const Node& node) {
  constexpr size_t kLongest = 40;
  const char* const remedy = "use up to 40 letters, digits, - and _";
  std::string name = read_word(node, "a name", "", "-_", remedy);
  if (name.size() > kLongest) throw node.error("it is too long", remedy);
  return name;
}

Strings read_patterns(const Node& node) {
  Strings patterns;
  for (const Node& entry : node.array()) {
    if (patterns.emplace_back(trim(entry.string())).empty()) throw entry.error("an entry is empty");
  }
  return patterns;
}

Remote read_remote(const Node& table, const Node* url, std::string reason) {
  Remote remote{.line = url != nullptr ? url->line() : table.line(), .reason = std::move(reason)};
  if (url != nullptr) {
    remote.url = trim(url->string());
    const auto parsed = Url::parse(remote.url);
    if (!parsed) throw url->error("expected an http:// or https:// URL");
    if (!parsed->user_info.empty())
      throw url->error("a user name or password in a URL would stay in the record",
                       "send it with headers_from_host");
  }
  std::set<std::string> names;
  for (const char* key : {"headers", "headers_from_host"}) {
    const Node* headers = table.find(key);
    if (headers == nullptr) continue;
    if (headers->kind() != Node::Kind::kTable)
      throw headers->error("expected a table of headers",
                           R"(write headers_from_host = { Authorization = "Bearer ${API_TOKEN}" })");
    for (const Node& entry : headers->table()) {
      remote.headers.push_back(read_header(entry, headers->name() != "headers"));
      if (!names.insert(remote.headers.back().name).second) throw entry.error("this header is already set");
    }
  }
  return remote;
}

fs::path read_existing_path(const Node& node, const fs::path& spec_folder) {
  std::error_code absent;
  const bool file = fs::is_regular_file(spec_folder / node.string(), absent);
  if (node.string().starts_with('~'))
    throw node.error("no shell reads it, so ~ is not the home folder", "write the whole path");
  return read_path(node, spec_folder, file ? fs::file_type::regular : fs::file_type::directory);
}

fs::path read_folder(const Node& node, const fs::path& spec_folder) {
  return read_path(node, spec_folder, fs::file_type::directory);
}

std::string read_requirements(const Node& node, const fs::path& spec_folder) {
  const fs::path file = read_path(node, spec_folder, fs::file_type::regular);
  std::string text = read_file(file, 4 * kMiB);
  if (text.find('\0') != std::string::npos) {
    throw node.error(fmt::format("{} is UTF-16, as Windows PowerShell writes it", file.string()),
                     "save it as UTF-8");
  }
  if (text.starts_with("\xef\xbb\xbf")) text.erase(0, 3);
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

DebianRelease read_debian(const Node& node) {
  if (node.kind() != Node::Kind::kInteger)
    throw node.error("expected 12 or 13, as a whole number without quotes");
  try {
    return debian_release(node.integer());
  } catch (const Error& failure) {
    throw node.error(failure.cause(), failure.hint());
  }
}

Dialect read_dialect(const Node& node) { return read_row(node, all_providers(), "API").dialect; }

Error unknown_name(const Node& node, const std::string& noun, const Strings& valid) {
  return node.error(fmt::format("unknown {} {}", noun, to_text(node.string())),
                    suggest(node.string(), valid));
}

}  // namespace mcpsidecar::spec
