// The [model] table, [[credentials]] and [[git_remotes]].
#include <fmt/format.h>

#include <algorithm>

#include <nlohmann/json.hpp>

#include "mcpsidecar/spec/tables.hpp"

namespace mcpsidecar::spec {
namespace {

std::string upper(std::string_view text) {
  std::string result(text);
  for (char& c : result) c = c == '-' ? '_' : static_cast<char>(std::toupper(static_cast<unsigned char>(c)));
  return result;
}

std::string method_in(const Node& node, std::string_view text) {
  const Strings methods{"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"};
  if (std::ranges::count(methods, upper(text)) != 0) return upper(text);
  throw node.error(fmt::format("{} is not an HTTP method", to_text(text)),
                   "valid names: GET, HEAD, POST, PUT, PATCH, DELETE, OPTIONS");
}

std::string path_in(const Node& node, std::string_view text) {
  if (text == "*" || text == "**") return "/*";
  if (!text.starts_with('/') || text.find_first_of("?# ") != std::string_view::npos || has_dot_segment(text))
    throw node.error(fmt::format("{} is not a path", to_text(text)),
                     R"(write what follows the base URL, with no query, such as "/items/*")");
  return std::string(text);
}

Route read_route(const Node& node) {
  const auto [method, path] = split_once(trim(node.string()), ' ');
  if (path.empty()) throw node.error("expected a method and a path", R"(write "POST /moderations")");
  Route route{method_in(node, method), path_in(node, trim(path))};
  route.metered = route.method != "GET" && route.method != "HEAD";
  return route;
}

Dialect choose_dialect(const Spec& spec, const Node& table) {
  if (const Node* node = table.find("api")) return read_dialect(*node);
  for (const Provider& provider : all_providers()) {
    if (spec.model.remote.parsed().host == Url::parse(provider.base_url)->host) return provider.dialect;
  }
  const Strings of_one_api{"base_url", "key_from_host", "headers", "headers_from_host"};
  // With only rules in the table, the host's keys choose among the agent's APIs.
  if (spec.agent && std::ranges::none_of(of_one_api, [&](const std::string& key) { return table.find(key); }))
    return Dialect::kNone;
  std::set<Dialect> used;
  for (const auto& stated : spec.capabilities) used.insert(stated.value->dialect);
  used.erase(Dialect::kNone);
  if (spec.agent &&
      std::ranges::none_of(spec.agent->preset.apis, [&](Dialect api) { return used.contains(api); }))
    used.insert(spec.agent->preset.apis.begin(), spec.agent->preset.apis.end());
  if (used.size() < 2) return used.empty() ? Dialect::kOpenAi : *used.begin();
  for (const std::string& key : of_one_api) {
    if (const Node* node = table.find(key))
      throw node->error(spec.agent
                            ? "the agent and the capabilities use two APIs, and this could be for either"
                            : "the capabilities use two APIs, and this could be for either",
                        R"(add api = "openai" or api = "anthropic")");
  }
  return Dialect::kOpenAi;
}

void read_model_rules(const Node& table, ModelRules& rules) {
  if (const Node* node = table.find("max_total_tokens"))
    rules.max_total_tokens = read_count(*node, 0, INT64_MAX / 4);
  if (const Node* node = table.find("max_requests")) rules.max_requests = read_count(*node, 0, INT64_MAX);
  if (const Node* node = table.find("allowed_models")) rules.allowed_models = read_patterns(*node);
  if (const Node* node = table.find("provider_tools")) rules.provider_tools = read_patterns(*node);
  if (const Node* node = table.find("url_inputs")) rules.url_inputs = node->boolean();
  if (const Node* node = table.find("ask_for_usage")) rules.ask_for_usage = node->boolean();
  if (const Node* node = table.find("record_actions")) rules.record_actions = node->boolean();
}

// Squid gives the sidecar a host by its name, and a certificate names it too.
void require_host_name(const Node& node, const Remote& remote) {
  if (remote.is_on_host() || remote.is_address())
    throw node.error("only a URL with a host name can be intercepted, and not localhost or an address");
  if (const std::string host = remote.parsed().host; host.starts_with('.') || host.ends_with('.'))
    throw node.error("the URL's host starts or ends with a dot");
}

Api read_credential(const Node& entry) {
  Api api{read_short_name(required(entry, "name", R"("github")"))};
  api.remote = read_remote(entry, &required(entry, "base_url", R"("https://api.github.com")"),
                           "the credentials " + api.name);
  if (const Node* node = entry.find("intercept"); node != nullptr && node->boolean()) {
    require_host_name(*node, api.remote);
    api.intercepted = {api.remote.url};
  } else {
    required(entry, "headers_from_host", R"({ Authorization = "Bearer ${API_TOKEN}" })");
  }
  for (const Header& header : api.remote.headers) {
    if (!header.variable.empty()) api.placeholder_variables.push_back(header.variable);
  }
  const Node* methods = entry.find("methods");
  for (const Node& path : required(entry, "paths", R"(["/items/*"])").array()) {
    const std::string pattern = path_in(path, trim(path.string()));
    if (methods == nullptr) api.routes.push_back({"GET", pattern});
    if (methods == nullptr) continue;
    for (const Node& method : methods->array())
      api.routes.push_back({method_in(method, trim(method.string())), pattern});
  }
  const Node* variable = entry.find("url_variable");
  api.url_variables = {variable != nullptr ? read_variable_name(*variable) : upper(api.name) + "_BASE_URL"};
  if (const Node* node = entry.find("max_requests")) api.max_requests = read_count(*node, 0, INT64_MAX);
  if (const Node* node = entry.find("idle_timeout")) api.idle_timeout = read_duration(*node);
  return api;
}

// `kind` is "heads" or "tags".
Strings read_ref_patterns(const Node& entry, std::string_view key, std::string_view kind) {
  const Node* node = entry.find(key);
  Strings patterns = node != nullptr ? read_patterns(*node) : Strings();
  const std::string prefix = fmt::format("refs/{}/", kind);
  for (std::string& pattern : patterns) {
    if (pattern.starts_with(prefix)) pattern.erase(0, prefix.size());
    if (pattern.starts_with("refs/"))
      throw node->error(fmt::format("{} is not under {}", to_text(pattern), prefix));
  }
  return patterns;
}

Remote read_git_url(const Node& entry) {
  const Node& node = required(entry, "url", R"("https://github.com/acme/widgets.git")");
  const std::string_view given = trim(node.string());
  if (!Url::parse(given))
    throw node.error("expected the repository's https:// URL",
                     "an ssh remote of it is rewritten to use that");
  if (!Url::parse(given)->user_info.empty())
    throw node.error("a user name or token in a URL would stay in the record",
                     "use `user` and `token_from_host`");
  Remote remote = read_remote(entry, &node, "git_remotes");
  require_host_name(node, remote);
  const Url url = remote.parsed();
  const std::string path = without_trailing_slashes(url.target);
  if (path.empty() || contains(path, "?") || has_dot_segment(path))
    throw node.error("expected the URL of one repository, with no query");
  remote.url = url.origin() + path;
  return remote;
}

std::string without_dot_git(const std::string& url) {
  return url.substr(0, url.size() - (url.ends_with(".git") ? 4 : 0));
}

Api read_git_remote(const Node& entry) {
  Api api{.service = Service::kGit,
          .remote = read_git_url(entry),
          .routes = {{"GET", "/info/refs"}, {"POST", "/git-upload-pack"}, {"POST", "/git-receive-pack"}},
          .push = {read_ref_patterns(entry, "push", "heads"), read_ref_patterns(entry, "push_tags", "tags")}};
  const std::string bare = without_dot_git(api.remote.url);
  const Url url = Url::parse(bare).value();
  api.name = url.host + url.target;
  api.intercepted = {bare + ".git", bare};
  api.other_urls = {fmt::format("git@{}:{}", url.host, url.target.substr(1)),
                    fmt::format("git@{}:{}", url.host, url.target), "ssh://git@" + api.name};
  if (const Node* node = entry.find("other_urls")) {
    for (const std::string& other : read_patterns(*node)) api.other_urls.push_back(without_dot_git(other));
  }
  if (const Node* node = entry.find("delete")) api.push.deletes = node->boolean();
  if (const Node* node = entry.find("idle_timeout")) api.idle_timeout = read_duration(*node);

  const Node* user = entry.find("user");
  const Node* token = entry.find("token_from_host");
  if (user != nullptr && token == nullptr) throw user->error("it needs token_from_host");
  if (token == nullptr) return api;
  if (!is_word(trim(token->string()), "_") || trim(token->string()).starts_with("ghp_") ||
      trim(token->string()).starts_with("github_pat_"))
    throw token->error("expected the name of a host variable, and not the token itself");
  // GitHub takes a token only as Basic, and some of its tokens only with this user. Most forges take any
  // user.
  const std::string name(user != nullptr ? trim(user->string()) : "x-access-token");
  if (name.empty() || contains(name, ":")) throw user->error("expected a user name, with no colon");
  api.remote.headers = {{.name = "authorization",
                         .before = "Basic ",
                         .variable = read_variable_name(*token),
                         .basic_user = name}};
  return api;
}

}  // namespace

void read_model(const Node& root, Spec& spec) {
  if (root.find("model") == nullptr) return;
  const Node& table = section(root, "model");
  ModelSpec& model = spec.model;
  model.line = table.line();
  if (const Node* node = table.find("broker")) model.broker = node->boolean();
  for (const Node& node : table.table()) {
    spec.key_lines["model." + node.name()] = node.line();
    const Strings direct{"broker", "api", "base_url", "key_from_host"};
    if (!model.broker && std::ranges::count(direct, node.name()) == 0)
      throw node.error("only the broker can apply this", "take it out, or take out broker = false");
  }
  model.remote = read_remote(table, table.find("base_url"), "[model]");
  model.dialect = choose_dialect(spec, table);
  if (const Node* node = table.find("key_from_host")) {
    if (node->kind() != Node::Kind::kBoolean && !is_word(trim(node->string()), "_"))
      throw node->error("expected the name of a host variable, and not the key itself");
    if (node->kind() != Node::Kind::kBoolean)
      model.key_variable = read_variable_name(*node);
    else if (!node->boolean())
      model.key_variable = "";
  }
  if (const Node* node = table.find("extra_routes"))
    std::ranges::transform(node->array(), std::back_inserter(model.extra_routes), read_route);
  if (const Node* node = table.find("idle_timeout")) model.idle_timeout = read_duration(*node);
  read_model_rules(table, model.rules);
}

void read_credentials(const Node& root, Spec& spec) {
  for (const Node& entry : entries(root, "credentials")) {
    Api api = read_credential(entry);
    if (std::ranges::count(spec.credentials, api.name, &Api::name) != 0)
      throw entry.error(fmt::format("there are already credentials named {}", api.name));
    spec.credentials.push_back(std::move(api));
  }
}

void read_git_remotes(const Node& root, Spec& spec) {
  for (const Node& entry : entries(root, "git_remotes")) {
    Api api = read_git_remote(entry);
    if (std::ranges::count(spec.git_remotes, api.name, &Api::name) != 0)
      throw entry.error(fmt::format("there is already an entry for {}", api.name));
    spec.git_remotes.push_back(std::move(api));
  }
}

}  // namespace mcpsidecar::spec
