#pragma once

#include <chrono>
#include <map>

#include "mcpsidecar/base/json.hpp"
#include "mcpsidecar/base/text.hpp"
#include "mcpsidecar/spec/agent_preset.hpp"

namespace mcpsidecar::replay {

// Replaces the values in a request that differ on every run, such as ids and timestamps, so that requests
// from two runs of one workload compare equal.
class RequestNormalizer {
 public:
  using Time = std::chrono::system_clock::time_point;

  // `ignored` names JSON fields whose values are ignored, in addition to the built-in request-id fields.
  // With an `agent`, only the status of each tool result is compared. Their text is that of compilers and
  // test runners, whose times, paths and order differ on each run.
  explicit RequestNormalizer(const Strings& ignored, const spec::AgentPreset* agent = nullptr);

  // Adds the period of a run. Timestamps and dates within it are treated as the current time, and replaced.
  void add_span(Time start, Time end);
  // Notes the UUIDs in a line of the recording. A UUID that first appears in an answer was issued by an
  // upstream and is the same in a replay, so it is kept and must match.
  void learn(std::string_view line, bool is_request);

  // Returns the normalized request. The ids that were replaced are appended to `ids`, in order.
  [[nodiscard]] Json of(Json request, Strings& ids) const;

  // `text`, with each UUID that is a key of `names` replaced.
  static std::string renamed(std::string text, const std::map<std::string, std::string, std::less<>>& names);

 private:
  void mask_volatile(Json& value, Strings& ids) const;
  [[nodiscard]] std::string blurred(std::string_view text, Strings& ids) const;
  // The length of the timestamp at the start of `text`, or 0 if there is none that lies within a span.
  [[nodiscard]] size_t timestamp_length(std::string_view text) const;

  // The ignored field names. True: ignored whatever the value. False (request ids): only if the value is a
  // single scalar.
  std::map<std::string, bool> ignored_;
  bool is_for_agent_;
  Strings machine_labels_;
  struct Span {
    // The bounds as text, such as 2026-01-31T09:05:00, and then as Unix seconds.
    std::string first;
    std::string last;
    std::uint64_t start = 0;
    std::uint64_t end = 0;
  };
  std::vector<Span> spans_;
  // For each UUID in the recording, whether an upstream issued it.
  std::map<std::string, bool, std::less<>> issued_;
};

}  // namespace mcpsidecar::replay
