#include "mcpsidecar/session/terms.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include <nlohmann/json.hpp>

#include "mcpsidecar/base/request_error.hpp"

namespace mcpsidecar::session {
namespace {

using Limits = policy::SessionLimits;

constexpr std::array<std::pair<const char*, Milliseconds Limits::*>, 5> kTimes{
    {{"timeout", &Limits::timeout},
     {"max_timeout", &Limits::max_timeout},
     {"idle_timeout", &Limits::idle},
     {"lifetime", &Limits::lifetime},
     {"max_lifetime", &Limits::max_lifetime}}};

template <typename Rule>
Strings rule_texts(const std::vector<Rule>& rules) {
  Strings texts;
  std::ranges::transform(rules, std::back_inserter(texts), &Rule::text);
  return texts;
}

template <typename Rule>
std::vector<Rule> stored_rules(const Json& stored, const char* key) {
  std::vector<Rule> rules;
  std::ranges::transform(stored.value(key, Strings()), std::back_inserter(rules), Rule::parse);
  return rules;
}

}  // namespace

Json as_seconds(Milliseconds time) {
  return time.count() % 1000 == 0 ? Json(time.count() / 1000)
                                  : Json(static_cast<double>(time.count()) / 1000);
}

Json Terms::describe() const {
  Json fields{{"image", image},           {"labels", labels},
              {"workdir", workdir},       {"on_timeout", pauses_at_timeout ? "pause" : "end"},
              {"cpus", limits.cpus},      {"memory", limits.memory},
              {"disk", limits.disk},      {"pids", limits.pids},
              {"network", limits.network}};
  for (const auto& [key, time] : kTimes) fields[key] = as_seconds(limits.*time);
  if (!snapshot.empty()) fields["snapshot"] = snapshot;
  if (!limits.network) return fields;
  fields.update({{"allowed_domains", rule_texts(limits.egress.allowed_domains)},
                 {"allowed_ip_addresses", rule_texts(limits.egress.allowed_addresses)},
                 {"denied_domains", rule_texts(limits.egress.denied_domains)}});
  return fields;
}

Json Terms::to_stored() const {
  Json stored = describe();
  stored.update({{"id", id}, {"owner", owner}, {"env", environment}, {"resumes_on_use", resumes_on_use}});
  return stored;
}

Terms Terms::from_stored(const Json& stored) {
  Terms terms{.image = stored.at("image"),
              .limits = {.cpus = stored.at("cpus"),
                         .memory = stored.at("memory"),
                         .disk = stored.at("disk"),
                         .pids = stored.at("pids"),
                         .network = stored.at("network"),
                         .egress = {stored_rules<spec::HostRule>(stored, "allowed_domains"),
                                    stored_rules<spec::AddressRule>(stored, "allowed_ip_addresses"),
                                    stored_rules<spec::HostRule>(stored, "denied_domains")}},
              .labels = stored.at("labels"),
              .environment = stored.at("env"),
              .workdir = stored.at("workdir"),
              .pauses_at_timeout = stored.at("on_timeout") == "pause",
              .resumes_on_use = stored.at("resumes_on_use"),
              .id = stored.at("id"),
              .owner = stored.at("owner")};
  for (const auto& [key, time] : kTimes)
    terms.limits.*time = Milliseconds(std::llround(stored.at(key).get<double>() * 1000));
  return terms;
}

void check_terms(const Terms& terms, const policy::SessionRules& rules) {
  if (std::ranges::count(rules.images, terms.image) == 0) {
    throw RequestError(403, "image_not_allowed",
                       fmt::format("the image {} is not allowed; these are: {}",
                                   to_text(text_prefix(terms.image, 200)), fmt::join(rules.images, ", ")));
  }
  const Limits& asked = terms.limits;
  const Limits& most = rules.limits;
  const auto within = [](bool holds, const char* name, const std::string& limit) {
    if (!holds) throw RequestError(400, "over_limit", fmt::format("`{}` may be at most {}", name, limit));
  };
  within(asked.cpus <= most.cpus, "cpus", fmt::format("{}", most.cpus));
  within(asked.memory <= most.memory, "memory", format_size(most.memory));
  within(asked.disk <= most.disk, "disk", format_size(most.disk));
  within(asked.pids <= most.pids, "pids", std::to_string(most.pids));
  within(asked.timeout <= most.max_timeout, "timeout", format_duration(most.max_timeout));
  within(asked.max_timeout <= most.max_timeout, "max_timeout", format_duration(most.max_timeout));
  within(asked.timeout <= asked.max_timeout, "timeout", format_duration(asked.max_timeout));
  within(asked.idle <= most.max_idle, "idle_timeout", format_duration(most.max_idle));
  within(asked.lifetime <= most.max_lifetime, "lifetime", format_duration(most.max_lifetime));
  check_arguments({}, terms.environment);
  if (!asked.network) return;
  if (!most.network)
    throw RequestError(400, "over_limit",
                       rules.in_pods ? "sessions on Kubernetes have no network"
                                     : "this server gives this token's sessions no network");
  if (const auto entry = asked.egress.first_beyond(most.egress))
    throw RequestError(
        400, "over_limit",
        fmt::format("a session may only narrow its token's allow-list, which lacks {}", *entry));
}

void check_arguments(const Strings& argv, const Environment& environment) {
  // Linux's own limits. It counts each text's NUL and its pointer too.
  constexpr Bytes kMaxEach = 128 * kKiB;
  constexpr Bytes kMaxTotal = 2 * kMiB;
  size_t size = 0;
  const auto check = [&](const std::string& text) {
    size += text.size() + 1 + sizeof(char*);
    if (text.find('\0') != std::string::npos)
      throw RequestError(400, "bad_request", "an argument or a variable can't hold a NUL character");
    if (text.size() >= kMaxEach || size > kMaxTotal)
      throw RequestError(
          413, "too_large",
          "an argument or a variable must be under 128 KiB, and all of them under 2 MiB; put more in a file");
  };
  std::ranges::for_each(argv, check);
  for (const auto& [name, value] : environment) {
    if (name.empty() || contains(name, "="))
      throw RequestError(400, "bad_request", "a variable's name is empty, or has = in it");
    check(fmt::format("{}={}", name, value));
  }
}

}  // namespace mcpsidecar::session
