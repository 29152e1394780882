#include <fmt/format.h>
#include <fmt/ranges.h>

#include "mcpsidecar/explain/explain.hpp"
#include "mcpsidecar/policy/sessions.hpp"
#include "mcpsidecar/spec/lock.hpp"

namespace mcpsidecar::explain {
namespace {

struct Statements {
  void say(std::string text, int line, std::string reason) {
    all.push_back({topic, std::move(text), line, line == 0 ? "default" : std::move(reason)});
  }

  void headers(const spec::Remote& remote, const char* key = "headers_from_host") {
    for (const spec::Header& header : remote.headers) {
      if (!header.variable.empty())
        say(fmt::format("{} goes to {} as {}; the workload never has it", header.variable,
                        remote.parsed().origin(), header.name),
            remote.line, key);
    }
  }

  std::string topic;
  std::vector<Statement> all;
};

std::string listing(std::string_view noun, const Strings& patterns) {
  if (patterns == Strings{"*"}) return fmt::format("all {}", noun);
  return patterns.empty() ? fmt::format("no {}", noun)
                          : fmt::format("the {} {}", noun, fmt::join(patterns, ", "));
}

void explain_server(const spec::Catalogue::Server& server, Statements& out) {
  const int line = server.remote.line;
  out.topic = "MCP server " + server.name;
  if (!server.remote.url.empty()) out.say("is at " + server.remote.parsed().origin(), line, "url");
  out.headers(server.remote);
  if (server.may_log_in) out.say("gets your login, if `mcpsidecar login` has stored one", line, "url");
  out.say("exposes " + listing("tools", server.tools), line, "tools");
  out.say("exposes " + listing("prompts", server.prompts), server.prompts.empty() ? 0 : line, "prompts");
  out.say("exposes " + listing("resources", server.resources), server.resources.empty() ? 0 : line,
          "resources");
  if (!server.prefix.empty()) out.say("its tools and prompts start with " + server.prefix, line, "prefix");
  for (const auto& [tool, rule] : server.rules) {
    if (!rule.arguments.empty())
      out.say(fmt::format("{} takes only arguments that fit {}", tool, rule.arguments), rule.line, "rules");
    if (rule.max_calls != spec::kUnlimited)
      out.say(fmt::format("{} may be called {}", tool, count_of(rule.max_calls, "time")), rule.line, "rules");
  }
  for (const std::string& input : server.inputs) out.say("may ask the client for " + input, line, input);
}

void explain_git_remote(const spec::Api& api, Statements& out) {
  const int line = api.remote.line;
  const spec::PushRules& push = api.push;
  out.topic = "Git remote " + api.name;
  out.say("may clone and fetch " + api.remote.url, line, "url");
  out.headers(api.remote, "token_from_host");
  out.say("may push " + listing("branches", push.branches), push.branches.empty() ? 0 : line, "push");
  out.say("may push " + listing("tags", push.tags), push.tags.empty() ? 0 : line, "push_tags");
  out.say(push.deletes ? "may delete those" : "may delete no ref", push.deletes ? line : 0, "delete");
}

void explain_registry(const spec::Api& api, Statements& out) {
  out.topic = "Registry " + api.name;
  for (const std::string& url : api.intercepted)
    out.say(fmt::format("may download {}from {}{}", api.routes.front().path == "/*" ? "" : "only packages ",
                        url, url == api.remote.url ? "" : ", through the mirror " + api.remote.url),
            api.remote.line, "registries");
  if (!api.remote.headers.empty())
    out.say(fmt::format("the host's credentials go to {}; the workload never has them", api.remote.url),
            api.remote.line, "registries");
}

void explain_model_rules(const policy::Policy& policy, Statements& out) {
  const spec::ModelRules& rules = policy.broker.model;
  const auto say = [&](const std::string& key, std::string text) {
    out.say(std::move(text), policy.spec.line_of("model." + key), key);
  };
  const auto budget = [](std::uint64_t limit, std::string_view noun) {
    return limit == spec::kUnlimited ? fmt::format("no limit on {}s", noun)
                                     : "a budget of " + count_of(limit, noun);
  };
  for (const spec::Route& route : policy.spec.model.extra_routes)
    say("extra_routes", fmt::format("also {} {}", route.method, route.path));
  say("allowed_models", "may use " + listing("models", rules.allowed_models));
  say("max_total_tokens", budget(rules.max_total_tokens, "token"));
  say("max_requests", budget(rules.max_requests, "request"));
  say("provider_tools", rules.provider_tools.empty()
                            ? "tools that the provider runs are refused"
                            : fmt::format("the provider may run {}, beyond the allow-list",
                                          fmt::join(rules.provider_tools, ", ")));
  say("url_inputs",
      rules.url_inputs ? "the provider may fetch any URL, beyond the allow-list" : "URL inputs are refused");
  if (rules.record_actions) say("record_actions", "the model's tool calls and their results are recorded");
}

}  // namespace

std::vector<Statement> explain_mcp(const policy::Policy& policy) {
  if (!policy.catalogue) return {};
  const spec::Catalogue& catalogue = *policy.catalogue;
  Statements out{"MCP sidecar"};
  const int line = policy.spec.grants("mcp_client").value_or(0);
  for (const auto& tool : catalogue.tools) out.say("tool " + tool.name, line, "mcp_client");
  for (const auto& [uri, file] : catalogue.files)
    out.say("resource " + uri, file.line != 0 ? file.line : line,
            file.line != 0 ? "resources" : "mcp_client");
  if (policy.has_sessions) {
    const policy::SessionRules rules = policy::code_execution_rules(policy.spec);
    const spec::Catalogue::Server server = policy::code_execution_server(policy.spec);
    out.say(listing("tools", server.tools), server.remote.line, spec::kCodeExecution);
    out.say(fmt::format("{} at once of {}, each with {} and no network",
                        count_of(rules.max_sessions, "code session"), fmt::join(rules.images, ", "),
                        format_size(rules.limits.memory)),
            server.remote.line, spec::kCodeExecution);
  }
  if (!policy.spec.mcp || policy.spec.mcp->servers.empty()) return std::move(out.all);
  out.say(catalogue.lock.empty()
              ? "tool definitions are not pinned: see `mcpsidecar lock`"
              : "tool definitions are pinned by " + spec::lock_path(policy.spec.file).string(),
          0, "");
  for (const auto& server : policy.spec.mcp->servers) {
    explain_server(server, out);
    for (const policy::Policy& sandbox : policy.servers) {
      if (sandbox.spec.name != server.name) continue;
      for (Statement& statement : explain(sandbox)) {
        if (statement.line == 0 && statement.topic != "Network") continue;
        if (statement.topic != "Workload") statement.text = lower(statement.topic) + ": " + statement.text;
        if (spec::find_capability(statement.reason) != nullptr) statement.reason = "command";
        out.say(std::move(statement.text), statement.line, std::move(statement.reason));
      }
    }
  }
  return std::move(out.all);
}

std::vector<Statement> explain_broker(const policy::Policy& policy) {
  Statements out{"Model broker"};
  if (!policy.spec.model.broker)
    out.say("off: the workload holds the key, and no call is checked or recorded", policy.spec.model.line,
            "broker");
  for (const spec::Api& api : policy.broker.apis) {
    if (api.dialect == spec::Dialect::kNone) continue;
    const spec::Remote& remote = api.remote;
    out.say(fmt::format("{}'s inference routes go to {}", api.name, remote.parsed().origin()), remote.line,
            remote.reason);
    out.say(api.key_variable.empty()
                ? "no key is sent"
                : fmt::format("{}{} goes there; the workload gets a placeholder", api.key_variable,
                              api.key_optional ? ", if it is set," : ""),
            remote.line, remote.reason);
    out.headers(remote);
  }
  if (policy.spec.model.broker && !out.all.empty()) explain_model_rules(policy, out);
  for (const spec::Api& api : policy.spec.credentials) {
    out.topic = "Credentials " + api.name;
    out.say(fmt::format("{} leads to {}", api.url_variables.at(0), api.remote.parsed().origin()),
            api.remote.line, "base_url");
    if (!api.intercepted.empty())
      out.say("the real URL works too, since the sidecar ends its TLS", api.remote.line, "intercept");
    out.headers(api.remote);
    for (const spec::Route& route : api.routes)
      out.say(fmt::format("may {} {}", route.method, route.path), api.remote.line, "paths");
    if (api.max_requests != spec::kUnlimited)
      out.say("a budget of " + count_of(api.max_requests, "request"), api.remote.line, "max_requests");
  }
  for (const spec::Api& api : policy.broker.apis) {
    if (api.service == spec::Service::kGit) explain_git_remote(api, out);
    if (api.service == spec::Service::kRegistry) explain_registry(api, out);
  }
  return std::move(out.all);
}

}  // namespace mcpsidecar::explain
