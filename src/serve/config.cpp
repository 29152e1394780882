#include "mcpsidecar/serve/config.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "mcpsidecar/base/log.hpp"
#include "mcpsidecar/engine/engine.hpp"
#include "mcpsidecar/serve/documents.hpp"
#include "mcpsidecar/serve/limit_settings.hpp"
#include "mcpsidecar/serve/values.hpp"
#include "mcpsidecar/session/pool.hpp"

namespace mcpsidecar::serve {
namespace {

struct Reading {
  Config config;
  // Relative paths in the file start here. Those in variables start at the working directory.
  fs::path folder;
  std::optional<Strings> allow_list;
  StatedLimits limits;
  // The entries of `auth.tokens`, by name. They are settled after the server's own settings.
  std::map<std::string, Json> token_entries;

  [[nodiscard]] std::string path(const Json& value) const { return fs::absolute(folder / as_string(value)); }
};

struct Setting {
  std::string key;
  const char* variable;
  std::function<void(Reading&, const Json&)> read;
};

void refuse_unknown(const Json& table, const Strings& known) {
  if (!table.is_object())
    throw Error(fmt::format("expected a table with some of {}", fmt::join(known, ", ")));
  for (const auto& [key, value] : table.items()) {
    if (std::ranges::count(known, key) == 0) throw Error("unknown key " + to_text(key), suggest(key, known));
  }
}

void add_token(Config& config, std::string secret, session::Owner owner) {
  if (!is_word(owner.name, "-_.")) throw Error("a token's name has letters, digits, -, _ and .");
  if (contains(secret, "${"))
    throw Error(fmt::format("the token {} has ${{ in it, but nothing is expanded", owner.name),
                "write the token itself, or set MCP_AUTH_TOKEN in the environment");
  if (secret.empty() || secret.find_first_of(" %") != std::string::npos || has_control_characters(secret))
    throw Error(fmt::format("the token {} is empty, or has a space or a % in it", owner.name));
  for (const Token& other : config.tokens) {
    if (other.secret == secret || other.owner.name == owner.name)
      throw Error(fmt::format("the tokens {} and {} share a name or a value", other.owner.name, owner.name));
  }
  config.tokens.push_back({std::move(secret), std::move(owner)});
}

void read_tokens(Reading& reading, const Json& list) {
  if (!list.is_array()) throw Error("expected a list");
  Strings known{"name", "token", "images", "maxSessions"};
  for (const LimitSetting& setting : limit_settings()) known.emplace_back(setting.key);
  for (const Json& entry : list) {
    refuse_unknown(entry, known);
    add_token(reading.config, text_member(entry, "token"), {text_member(entry, "name")});
    reading.token_entries[text_member(entry, "name")] = entry;
  }
}

policy::SessionTemplate as_template(Json entry) {
  refuse_unknown(entry, {"base", "apt", "pip", "npm", "workdir", "writable"});
  policy::SessionTemplate read{.definition = to_text(entry)};
  Strings folders = as_list(entry.value("writable", Json::array()));
  if (entry.contains("workdir"))
    folders.push_back(read.workdir = policy::writable_folder(as_string(entry["workdir"])));
  std::ranges::transform(folders, folders.begin(), policy::writable_folder);
  std::ranges::sort(folders);
  for (const std::string& folder : folders) {
    if (std::ranges::none_of(read.writable,
                             [&](const std::string& outer) { return is_within(folder, outer); }))
      read.writable.push_back(folder);
  }
  for (const char* key : {"workdir", "writable"}) entry.erase(key);
  read.image = as_spec("image.", entry).image;
  return read;
}

void read_templates(Reading& reading, const Json& table) {
  if (!table.is_object()) throw Error("expected a table of templates, by name");
  for (const auto& [name, entry] : table.items())
    reading.config.sessions.templates[name] = as_template(entry);
}

void read_roots(Reading& reading, const Json& value) {
  auto& roots = reading.config.roots.emplace();
  for (const std::string& entry : as_list(value)) {
    if (!fs::is_directory(reading.path(entry))) throw Error(to_text(entry) + " is not a folder");
    roots.emplace_back(reading.path(entry));
  }
}

void read_level(Reading& reading, const Json& value) {
  const Strings levels{"debug", "info", "warn", "warning", "error"};
  if (std::ranges::count(levels, lower(as_string(value))) == 0)
    throw Error("unknown level", suggest(as_string(value), levels));
  reading.config.log_level = lower(as_string(value));
}

void read_engine(Reading& reading, const Json& value) {
  const Strings& engines = engine::engine_names();
  if (std::ranges::count(engines, as_string(value)) == 0)
    throw Error("unknown engine", suggest(as_string(value), engines));
  reading.config.sessions.in_pods = as_string(value) == "kubernetes";
}

void read_ports_url(Reading& reading, const Json& value) {
  const auto url = Url::parse(as_string(value));
  if (!url || url->target != "/" || Cidr::parse(url->host))
    throw Error("expected a URL with a host name and no path, such as https://sandboxes.example.com");
  reading.config.ports_url = url;
}

void read_peers(Reading& reading, const Json& value) {
  for (const std::string& entry : as_list(value)) {
    const auto peer = Authority::parse(entry);
    if (!peer || !peer->port) throw Error(to_text(entry) + " is no HOST:PORT");
    reading.config.peers.push_back(*peer);
  }
}

const std::vector<Setting> kServerSettings{
    {"server.peers", "MCP_PEERS", read_peers},
    {"sandbox.engine", "SANDBOX_ENGINE", read_engine},
    {"sandbox.runtime", "SANDBOX_RUNTIME",
     [](Reading& r, const Json& v) { r.config.runtime = as_string(v); }},
    {"kubernetes.namespace", "KUBERNETES_NAMESPACE",
     [](Reading& r, const Json& v) { r.config.cluster.name_space = as_string(v); }},
    {"kubernetes.supervisorImage", "KUBERNETES_SUPERVISOR_IMAGE",
     [](Reading& r, const Json& v) { r.config.cluster.supervisor_image = as_string(v); }},
    {"kubernetes.startSeconds", "KUBERNETES_START_SECONDS",
     [](Reading& r, const Json& v) { r.config.cluster.start_timeout = as_duration(v); }},
    {"server.host", "MCP_HOST", [](Reading& r, const Json& v) { r.config.host = as_string(v); }},
    {"server.port", "MCP_PORT",
     [](Reading& r, const Json& v) { r.config.port = static_cast<std::uint16_t>(as_count(v, 0, 65535)); }},
    {"server.tlsCertificate", "MCP_TLS_CERTIFICATE",
     [](Reading& r, const Json& v) { r.config.tls_certificate = r.path(v); }},
    {"server.tlsKey", "MCP_TLS_KEY", [](Reading& r, const Json& v) { r.config.tls_key = r.path(v); }},
    {"server.drainSeconds", "MCP_DRAIN_SECONDS",
     [](Reading& r, const Json& v) { r.config.drain = as_duration(v, Milliseconds(0)); }},
    {"server.portsUrl", "MCP_PORTS_URL", read_ports_url},
    {"server.snapshotFolder", "MCP_SNAPSHOT_FOLDER",
     [](Reading& r, const Json& v) { r.config.snapshot_folder = r.path(v); }},
    {"server.roots", "MCP_ROOTS", read_roots},
    {"auth.token", "MCP_AUTH_TOKEN",
     [](Reading& r, const Json& v) { add_token(r.config, as_string(v), {"default"}); }},
    {"auth.tokens", "", read_tokens},
    {"sandbox.imageAllowlist", "SANDBOX_IMAGE_ALLOWLIST",
     [](Reading& r, const Json& v) { r.allow_list = as_list(v); }},
    {"sandbox.templates", "", read_templates},
    {"sandbox.maxOutput", "MAX_COMMAND_OUTPUT",
     [](Reading& r, const Json& v) { r.config.sessions.max_output = as_size(v, 1); }},
    {"sandbox.maxSessions", "MAX_SESSIONS",
     [](Reading& r, const Json& v) { r.config.sessions.max_sessions = as_count(v, 1, 100'000); }},
    {"sandbox.poolSize", "POOL_SIZE",
     [](Reading& r, const Json& v) { r.config.sessions.pool_size = as_count(v, 0, 1000); }},
    {"sandbox.poolImages", "POOL_IMAGES",
     [](Reading& r, const Json& v) { r.config.sessions.pool_images = as_list(v); }},
    {"sandbox.waivedLayers", "SANDBOX_WAIVED_LAYERS",
     [](Reading& r, const Json& v) { r.config.sessions.shared = as_spec("", {{"waived_layers", v}}); }},
    {"logging.level", "MCP_LOG_LEVEL", read_level},
    {"logging.auditLog", "MCP_AUDIT_LOG", [](Reading& r, const Json& v) { r.config.audit_log = r.path(v); }},
    {"logging.auditFileSize", "MCP_AUDIT_FILE_SIZE",
     [](Reading& r, const Json& v) { r.config.audit_file_size = as_size(v, 4 * kKiB); }},
    {"logging.auditFilesKept", "MCP_AUDIT_FILES_KEPT",
     [](Reading& r, const Json& v) { r.config.audit_files_kept = as_count(v, 0, 1'000'000); }},
};

std::vector<Setting> all_settings() {
  std::vector<Setting> settings = kServerSettings;
  for (const LimitSetting& limit : limit_settings())
    settings.push_back({std::string("sandbox.") + limit.key, limit.variable,
                        [&limit](Reading& r, const Json& v) { r.limits.read(limit, v); }});
  return settings;
}

// By dotted key.
std::map<std::string, Json> read_document(const fs::path& file) {
  std::map<std::string, Json> values;
  if (file.empty()) return values;
  Strings known;
  for (const Setting& setting : all_settings()) known.emplace_back(setting.key);
  const Json document = parse_yaml(read_file(file, kMiB), file, false);
  if (!document.is_null() && !document.is_object())
    throw Error("", file.string(), "expected YAML or JSON, with sections such as `server`",
                "for NAME=VALUE lines, use --env-file");
  for (const auto& [section, table] : document.items()) {
    if (!table.is_null() && !table.is_object())
      throw Error("", fmt::format("{}: {}", file.string(), printable(section)), "expected a section",
                  suggest(section, known));
    for (const auto& [name, value] : table.items()) {
      const std::string key = fmt::format("{}.{}", section, name);
      if (std::ranges::count(known, key) == 0)
        throw Error("", fmt::format("{}: {}", file.string(), printable(key)), "unknown key",
                    suggest(key, known));
      if (!value.is_null() && value != Json("")) values[key] = value;
    }
  }
  return values;
}

void require_allowed(const Strings& named, const Strings& allowed) {
  for (const std::string& name : named) {
    if (std::ranges::count(allowed, name) == 0)
      throw Error(fmt::format("a token or the pool names the image {}, which is not allowed", to_text(name)),
                  suggest(name, allowed));
  }
}

void settle_images(Reading& reading) {
  policy::SessionRules& rules = reading.config.sessions;
  rules.images = reading.allow_list.value_or(Strings());
  for (const auto& [name, image] : policy::builtin_templates()) {
    // No official image can take the place of `data`.
    if (!reading.allow_list && !(rules.in_pods && name == "data")) rules.images.push_back(name);
  }
  for (const auto& [name, image] : rules.templates) {
    if (std::ranges::count(rules.images, name) == 0) rules.images.push_back(name);
  }
  if (rules.images.empty())
    throw Error("the allow-list of images is empty",
                "name an image, or leave the setting out for the templates");
  for (const std::string& name : rules.images) as_spec("image.", {{"base", name}});
  if (rules.pool_images.empty()) rules.pool_images = {rules.images.front()};
  require_allowed(rules.pool_images, rules.images);
}

void settle_token(session::Owner& owner, const Reading& reading) {
  owner.rules = reading.config.sessions;
  if (!reading.token_entries.contains(owner.name)) return;
  const Json& entry = reading.token_entries.at(owner.name);
  try {
    if (entry.contains("maxSessions")) owner.max_sessions = as_count(entry["maxSessions"], 0, 100'000);
    if (entry.contains("images")) owner.rules.images = as_list(entry["images"]);
    if (owner.rules.images.empty()) throw Error("`images` is empty");
    require_allowed(owner.rules.images, reading.config.sessions.images);
    owner.rules.limits = reading.limits.with(entry).settled();
  } catch (const Error& error) {
    throw Error("", "the token " + owner.name, error.cause(), error.hint());
  }
}

void settle_pod_limits(const policy::SessionLimits& limits, engine::ClusterOptions& cluster) {
  if (limits.network)
    throw Error("sessions on Kubernetes have no network",
                "leave DISABLE_NETWORK true, and put what they need in the image; or use the Docker engine");
  cluster.deadline = std::max<Milliseconds>(
      cluster.deadline, limits.max_lifetime + session::kLongestInPool + std::chrono::minutes(5));
}

void settle_cluster(Config& config) {
  policy::SessionRules& rules = config.sessions;
  settle_pod_limits(rules.limits, config.cluster);
  if (config.cluster.supervisor_image.empty())
    throw Error("Kubernetes needs an image that holds this build of mcpsidecar",
                "build deploy/kubernetes/Dockerfile, push it, and name it in KUBERNETES_SUPERVISOR_IMAGE");
  for (const auto& [name, own] : rules.templates) {
    const spec::ImageSpec& image = own.image;
    if (image.base.value.empty() || !image.apt.empty() || !image.pip.empty() || !image.npm.empty())
      throw Error("", "the template " + name, "a cluster builds no image",
                  "build and push one, and give only its name, as `base`");
  }
  // Docker's official images take the place of the templates that would be built.
  for (const auto& [name, base] : {std::pair("python", "python:3.12-slim"),
                                   {"node", "node:22-slim"},
                                   {"rust", "rust:1-slim"},
                                   {"cpp", "gcc:14"},
                                   {"base", "python:3.12"}})
    rules.templates.try_emplace(
        name, policy::SessionTemplate{.image = {.base = {base}},
                                      .empty_folders = rules.template_named(name).empty_folders});
  if (std::ranges::count(rules.images, "data") != 0 && !rules.templates.contains("data"))
    throw Error("", "the template data", "a cluster builds no image",
                "define it, with a `base` that has IPython, pandas and matplotlib");
}

}  // namespace

Strings variable_names() {
  Strings names;
  for (const Setting& setting : all_settings()) {
    if (*setting.variable != '\0') names.emplace_back(setting.variable);
  }
  return names;
}

Config load_config(const fs::path& file, const Environment& variables) {
  const std::map<std::string, Json> values = read_document(file);
  Reading reading;
  reading.config.sessions.pool_size = 2;
  for (const auto& [key, variable, read] : all_settings()) {
    std::string subject = variable;
    try {
      const std::string given = variables.contains(variable) ? bare_value(variables.at(variable)) : "";
      if (given.empty() && !values.contains(key)) continue;
      if (given.empty()) subject = fmt::format("{}: {}", file.string(), key);
      reading.folder = given.empty() ? file.parent_path() : "";
      read(reading, given.empty() ? values.at(key) : Json(given));
    } catch (const Error& error) {
      throw Error("", subject, error.cause(), error.hint());
    }
  }
  settle_images(reading);
  Config& config = reading.config;
  config.sessions.limits = reading.limits.settled();
  if (config.sessions.in_pods) settle_cluster(config);
  for (Token& token : config.tokens) {
    settle_token(token.owner, reading);
    if (config.sessions.in_pods) settle_pod_limits(token.owner.rules.limits, config.cluster);
  }
  if (!config.peers.empty() && !config.tls_key.empty())
    throw Error("replicas speak plain HTTP to each other",
                "end TLS in front of them, at an Ingress or a mesh");
  if (config.tls_certificate.empty() != config.tls_key.empty())
    throw Error("TLS needs both a certificate and a key");
  return std::move(reading.config);
}

}  // namespace mcpsidecar::serve
