#include "mcpsidecar/serve/limit_settings.hpp"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "mcpsidecar/base/error.hpp"
#include "mcpsidecar/serve/values.hpp"

namespace mcpsidecar::serve {
namespace {

using Limits = policy::SessionLimits;

template <typename Rule>
void add_rules(std::vector<Rule>& rules, spec::StatedList<Rule> spec::Spec::* list, const char* key,
               const Json& value) {
  const spec::Spec checked = as_spec("", {{key, value}}, "capabilities = [\"network\"]\n");
  for (const auto& stated : checked.*list) rules.push_back(stated.value);
}

// A time that has a default and a ceiling.
struct TimeKeys {
  const char* usual_key;
  const char* most_key;
  Milliseconds Limits::* usual;
  Milliseconds Limits::* most;
};

constexpr std::array<TimeKeys, 3> kTimeKeys{
    {{"timeoutSeconds", "maxTimeoutSeconds", &Limits::timeout, &Limits::max_timeout},
     {"idleSeconds", "maxIdleSeconds", &Limits::idle, &Limits::max_idle},
     {"lifetimeSeconds", "maxLifetimeSeconds", &Limits::lifetime, &Limits::max_lifetime}}};

}  // namespace

// Lists of text are written alike in JSON and TOML.
spec::Spec as_spec(const std::string& prefix, const Json& table, std::string text) {
  for (const auto& [key, value] : table.items())
    text += fmt::format("{}{} = {}\n", prefix, key, to_text(key == "base" ? value : Json(as_list(value))));
  try {
    return spec::parse_spec(text, "");
  } catch (const Error& error) {
    throw Error(error.cause(), error.hint());
  }
}

const std::vector<LimitSetting>& limit_settings() {
  static const std::vector<LimitSetting> kLimitSettings{
      {"maxCpu", "MAX_CONTAINER_CPU", [](Limits& l, const Json& v) { l.cpus = as_number(v, 0.01, 1024); }},
      {"maxMemory", "MAX_CONTAINER_MEMORY",
       [](Limits& l, const Json& v) { l.memory = as_size(v, 8 * kMiB); }},
      {"maxDisk", "MAX_CONTAINER_DISK", [](Limits& l, const Json& v) { l.disk = as_size(v, kMiB); }},
      {"maxProcesses", "MAX_CONTAINER_PROCESSES",
       [](Limits& l, const Json& v) { l.pids = as_count(v, 8, 1'000'000); }},
      {"timeoutSeconds", "CONTAINER_TIMEOUT_SECONDS",
       [](Limits& l, const Json& v) { l.timeout = as_duration(v); }},
      {"idleSeconds", "SESSION_IDLE_SECONDS", [](Limits& l, const Json& v) { l.idle = as_duration(v); }},
      {"lifetimeSeconds", "SESSION_LIFETIME_SECONDS",
       [](Limits& l, const Json& v) { l.lifetime = as_duration(v); }},
      {"maxTimeoutSeconds", "MAX_TIMEOUT_SECONDS",
       [](Limits& l, const Json& v) { l.max_timeout = as_duration(v); }},
      {"maxIdleSeconds", "MAX_IDLE_SECONDS", [](Limits& l, const Json& v) { l.max_idle = as_duration(v); }},
      {"maxLifetimeSeconds", "MAX_LIFETIME_SECONDS",
       [](Limits& l, const Json& v) { l.max_lifetime = as_duration(v); }},
      {"snapshotQuota", "SNAPSHOT_QUOTA", [](Limits& l, const Json& v) { l.snapshot_quota = as_size(v, 0); }},
      {"snapshotExpirySeconds", "SNAPSHOT_EXPIRY_SECONDS",
       [](Limits& l, const Json& v) { l.snapshot_expiry = as_duration(v); }},
      {"disableNetwork", "DISABLE_NETWORK", [](Limits& l, const Json& v) { l.network = !as_boolean(v); }},
      {"allowedDomains", "SANDBOX_ALLOWED_DOMAINS",
       [](Limits& l, const Json& v) {
         add_rules(l.egress.allowed_domains, &spec::Spec::allowed_domains, "allowed_domains", v);
       }},
      {"allowedIpAddresses", "SANDBOX_ALLOWED_IP_ADDRESSES",
       [](Limits& l, const Json& v) {
         add_rules(l.egress.allowed_addresses, &spec::Spec::allowed_ip_addresses, "allowed_ip_addresses", v);
       }},
      {"deniedDomains", "SANDBOX_DENIED_DOMAINS", [](Limits& l, const Json& v) {
         add_rules(l.egress.denied_domains, &spec::Spec::denied_domains, "denied_domains", v);
       }}};
  return kLimitSettings;
}

void StatedLimits::read(const LimitSetting& setting, const Json& value) {
  setting.read(limits_, value);
  keys_.insert(setting.key);
}

StatedLimits StatedLimits::with(const Json& entry) const {
  StatedLimits own = *this;
  const bool has_allow_list = entry.contains("allowedDomains") || entry.contains("allowedIpAddresses");
  if (has_allow_list) own.limits_.egress = {.denied_domains = limits_.egress.denied_domains};
  for (const TimeKeys& time : kTimeKeys) {
    if (entry.contains(time.most_key)) own.keys_.erase(time.usual_key);
  }
  for (const LimitSetting& setting : limit_settings()) {
    try {
      if (entry.contains(setting.key)) own.read(setting, entry[setting.key]);
    } catch (const Error& error) {
      throw Error(fmt::format("{}: {}", setting.key, error.cause()), error.hint());
    }
  }
  if (has_allow_list && !own.limits_.network)
    throw Error("it has an allow-list, but its network is off", "give it disableNetwork: false");
  return own;
}

policy::SessionLimits StatedLimits::settled() const {
  Limits limits = limits_;
  for (const auto& [usual_key, most_key, usual, most] : kTimeKeys) {
    // An operator who states only the one time means it as the limit too.
    if (keys_.contains(usual_key) && !keys_.contains(most_key)) limits.*most = limits.*usual;
    if (keys_.contains(usual_key) && limits.*usual > limits.*most)
      throw Error(fmt::format("{} is above {}", usual_key, most_key));
    limits.*usual = std::min(limits.*usual, limits.*most);
  }
  if (!limits.network || !limits.egress.allows_nothing()) return limits;
  if (keys_.contains("allowedDomains") || keys_.contains("allowedIpAddresses"))
    throw Error("the network is on, but its allow-list is empty",
                "name a domain, turn the network off, or leave the list out for the package indexes");
  // Turning the network on without an allow-list opens only the package indexes, which is the usual need.
  for (const char* index : {"pypi.org", "files.pythonhosted.org", "registry.npmjs.org", ".crates.io"})
    limits.egress.allowed_domains.push_back(spec::HostRule::parse(index));
  return limits;
}

}  // namespace mcpsidecar::serve
