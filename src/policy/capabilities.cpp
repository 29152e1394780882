#include "mcpsidecar/policy/capabilities.hpp"

#include <algorithm>

namespace mcpsidecar::policy {
namespace {

Capability openai_client(std::string name, Strings pip, Environment environment = {}) {
  return {.name = std::move(name),
          .needs_network = true,
          .provider = ModelProvider{".openai.com", "OPENAI_API_KEY"},
          .pip = std::move(pip),
          .environment = std::move(environment)};
}

std::vector<Capability> make_table() {
  const ModelProvider anthropic{".anthropic.com", "ANTHROPIC_API_KEY"};
  const std::string openai = "openai==3.76.1";
  const std::string langchain_openai = "langchain-openai==1.8.11";
  const std::string litellm = "litellm==1.114.2";

  Capability crewai = openai_client("crewai", {"crewai==1.15.53"},
                                    {{"CREWAI_DISABLE_TELEMETRY", "true"}, {"OTEL_SDK_DISABLED", "true"}});
  crewai.raise_limits = [](Limits& limits) { limits.home = 512 * kMiB; };

  return {
      {.name = "network"},
      {.name = "mcp_client", .needs_network = true, .pip = {"mcp==2.4.1"}},
      openai_client("openai", {openai}),
      openai_client("otto_agent", {openai}),
      openai_client("openai_agents", {"openai-agents==0.28.0"}, {{"OPENAI_AGENTS_DISABLE_TRACING", "1"}}),
      openai_client("langchain", {"langchain==1.7.1", langchain_openai}),
      openai_client("langgraph", {"langgraph==1.3.6", langchain_openai}),
      openai_client("ibm_beeai", {"beeai-framework==0.1.85", litellm}),
      openai_client("google_adk", {"google-adk==2.17.1", litellm}),
      openai_client("microsoft_agent", {"agent-framework==1.23.0"}),
      crewai,
      {.name = "anthropic_python",
       .needs_network = true,
       .provider = anthropic,
       .pip = {"anthropic==2.25.0"}},
      {.name = "anthropic_claude",
       .needs_network = true,
       .provider = anthropic,
       .pip = {"claude-agent-sdk==0.2.205"},
       .syscalls = {.processes = true}},
      {.name = "shell_access", .syscalls = {.processes = true}},
      {.name = "playwright_chromium",
       .pip = {"playwright==1.66.1"},
       .apt = {"chromium"},
       .syscalls = {.processes = true},
       .raise_limits =
           [](Limits& limits) {
             limits.memory = 2 * kGiB;
             limits.pids = 512;
             limits.shared_memory = kGiB;
             limits.tmp = 512 * kMiB;
           }},
  };
}

}  // namespace

const std::vector<Capability>& all_capabilities() {
  static const std::vector<Capability> kTable = make_table();
  return kTable;
}

const Capability* find_capability(std::string_view name) {
  const auto found = std::ranges::find(all_capabilities(), name, &Capability::name);
  return found == all_capabilities().end() ? nullptr : &*found;
}

}  // namespace mcpsidecar::policy
