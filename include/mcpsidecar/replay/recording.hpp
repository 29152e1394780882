#pragma once

#include <deque>
#include <map>
#include <optional>

#include "mcpsidecar/base/files.hpp"
#include "mcpsidecar/replay/difference.hpp"
#include "mcpsidecar/replay/normalizer.hpp"

namespace mcpsidecar::replay {

// Answers requests from a recording file. Requests may come in any order, and each recorded exchange, other
// than a list, is used once. Only an index is kept in memory.
class Recording {
 public:
  // Throws if `file` is not a valid recording. The other arguments are for RequestNormalizer.
  Recording(fs::path file, const Strings& ignored, const spec::AgentPreset* agent = nullptr);

  // For run-metadata.json.
  [[nodiscard]] Json describe() const;

  // Finds the exchange that matches `request`, marks it used, and returns its index for parts(). `request` is
  // in the form that stored_request() returns.
  std::optional<size_t> match(const Json& request);
  // The next batch of an exchange's answer parts, starting at index `from`. Empty after the last part.
  [[nodiscard]] Json parts(size_t exchange, size_t from) const;

  // Compares a request that had no match with the closest unused one in the recording.
  [[nodiscard]] Difference difference(const Json& request) const;
  // The first recorded exchange that this run has not requested. Lists and unanswered requests don't count.
  [[nodiscard]] std::optional<Difference> unused() const;

  // The number of exchanges, not counting list requests.
  [[nodiscard]] size_t size() const;
  [[nodiscard]] size_t used() const { return used_; }

 private:
  struct Line {
    std::uint64_t offset = 0;
    size_t size = 0;
  };
  struct Exchange {
    Line request;
    std::vector<Line> parts;
    std::string subject;
    bool is_list = false;
    bool ended = false;
    bool used = false;
    // The ids in the recorded request and, once the exchange is used, pairs of recorded id and this run's id.
    Strings ids;
    std::vector<std::pair<std::string, std::string>> renamed;
  };

  void index();
  void index_normalized();
  [[nodiscard]] std::string read(const Line& line) const;
  [[nodiscard]] Json request_of(const Exchange& exchange) const;
  [[nodiscard]] Json normalized(const Json& request) const;
  std::optional<size_t> best_of(std::deque<size_t>& candidates, const Strings& ids) const;
  [[nodiscard]] std::optional<size_t> list_for(const std::string& subject) const;

  fs::path path_;
  Fd file_;
  std::string hash_;
  Strings ignored_;
  RequestNormalizer normalizer_;
  std::vector<Exchange> exchanges_;
  // By the hash of a request, and by that of its normalized form.
  std::map<std::string, std::deque<size_t>> exact_;
  std::map<std::string, std::deque<size_t>> alike_;
  std::map<std::string, std::vector<size_t>> lists_;
  // Maps recorded ids to this run's across all exchanges, since a later answer may repeat a UUID too.
  std::map<std::string, std::string, std::less<>> renamed_;
  size_t used_ = 0;
  // One past the latest exchange that was asked for.
  size_t reached_ = 0;
};

}  // namespace mcpsidecar::replay
