#pragma once

#include <array>
#include <string_view>

#include "mcpsidecar/base/json.hpp"

namespace mcpsidecar::record {

// The names of the two events of a call through the sidecar: one before it is made, and one after. Both have
// the call's id in `call`.
struct CallKind {
  std::string_view intent;
  std::string_view result;
};
inline constexpr CallKind kMcpCall{"mcp_intent", "mcp_result"};
inline constexpr CallKind kModelCall{"model_intent", "model_result"};
inline constexpr CallKind kApiCall{"api_intent", "api_result"};
inline constexpr CallKind kGitCall{"git_intent", "git_result"};
inline constexpr CallKind kRegistryCall{"registry_intent", "registry_result"};
// A tool call that the model asked the workload to make, and what the workload told the model of it.
inline constexpr CallKind kAction{"action_intent", "action_result"};

// The sidecar's other events.
inline constexpr std::string_view kToolList = "mcp_tools";
inline constexpr std::string_view kInstructions = "mcp_instructions";
inline constexpr std::string_view kInput = "mcp_input";
inline constexpr std::string_view kServerWarning = "mcp_warning";
inline constexpr std::string_view kLockDrift = "lock_drift";

// The events that the host records for a supervisor.
inline constexpr std::string_view kRefusedLookup = "dns_refused";
inline constexpr std::string_view kMemoryKill = "memory_kill";
inline constexpr std::string_view kSandboxWarning = "sandbox_warning";

// Such as "the lookup of example.com (not listed)".
std::string describe_refused_lookup(const Json& event);
// What a kLockDrift event is about: a tool's name, or "the instructions".
std::string drift_subject(const Json& event);
// Such as "cc1plus (1.9 GiB of memory)".
std::string describe_memory_kill(const Json& event);

inline constexpr std::array kIntents{kMcpCall.intent, kModelCall.intent,    kApiCall.intent,
                                     kGitCall.intent, kRegistryCall.intent, kAction.intent};
inline constexpr std::array kSidecarEvents{
    kMcpCall.intent, kMcpCall.result, kModelCall.intent, kModelCall.result,    kApiCall.intent,
    kApiCall.result, kGitCall.intent, kGitCall.result,   kRegistryCall.intent, kRegistryCall.result,
    kAction.intent,  kAction.result,  kToolList,         kInstructions,        kInput,
    kServerWarning,  kLockDrift};

}  // namespace mcpsidecar::record
