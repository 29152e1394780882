#include "mcpsidecar/replay/recording.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <fstream>

#include <nlohmann/json.hpp>

#include "mcpsidecar/base/error.hpp"
#include "mcpsidecar/base/units.hpp"
#include "mcpsidecar/crypto/hash.hpp"
#include "mcpsidecar/record/journal.hpp"
#include "mcpsidecar/record/manifest.hpp"
#include "mcpsidecar/replay/recorder.hpp"

namespace mcpsidecar::replay {
namespace {

using namespace std::chrono_literals;

RequestNormalizer::Time time_of(const Json& line) {
  std::tm parts{};
  ::strptime(text_member(line, "timestamp_utc").c_str(), "%Y-%m-%dT%H:%M:%S", &parts);
  return std::chrono::system_clock::from_time_t(std::clamp<std::time_t>(::timegm(&parts), 0, UINT32_MAX));
}

}  // namespace

Recording::Recording(fs::path file, const Strings& ignored, const spec::AgentPreset* agent)
    : path_(std::move(file)),
      file_(open_file(path_, O_RDONLY | O_NONBLOCK)),
      hash_(text_member(record::describe_file(real_path(path_)), "sha256")),
      ignored_(ignored),
      normalizer_(ignored, agent) {
  if (hash_.empty()) throw Error("replay", path_.string(), "it is not a regular file");
  index();
}

void Recording::index() {
  std::ifstream file(path_);
  std::string text;
  std::getline(file, text);
  const Json header = parse_json(text).value_or(Json());
  if (member(header, "format") != "mcpsidecar recording")
    throw Error("replay", path_.string(),
                text.starts_with("\xff\xfe")                  ? "it was saved as UTF-16; copy the file itself"
                : text.starts_with("version https://git-lfs") ? "it is a Git LFS pointer"
                                                              : "it is not a recording",
                "`mcpsidecar run --record` makes one");
  if (const Json version = member(header, "format_version"); version != kFormatVersion)
    throw Error("replay", path_.string(),
                version.is_number() && version > kFormatVersion
                    ? "a later mcpsidecar wrote it"
                    : "its first line has no valid format_version");
  RequestNormalizer::Time last = time_of(header);
  std::map<Json, size_t> by_number;
  std::uint64_t offset = text.size() + 1;
  for (size_t number = 2; std::getline(file, text); offset += text.size() + 1, ++number) {
    const Json line = parse_json(text, record::kMaxEventDepth).value_or(Json());
    const Json& request = member(line, "request");
    // A run that was killed may have left part of a line.
    if (trim(text).empty() || (line.is_null() && file.eof())) continue;
    if (request.is_object()) {
      by_number[member(line, "exchange")] = exchanges_.size();
      exchanges_.push_back(
          {.request = {offset, text.size()}, .subject = subject_of(request), .is_list = is_list(request)});
      last = std::max(last, time_of(line));
    } else if (const auto owner = by_number.find(member(line, "exchange"));
               owner != by_number.end() &&
               (!line.contains("status") ||
                (line["status"].is_number_unsigned() && member(line, "headers").is_object()))) {
      Exchange& exchange = exchanges_[owner->second];
      exchange.parts.push_back({offset, text.size()});
      for (const char* ending : {"end", "status", "result", "error", "failure", "not_granted"})
        exchange.ended |= line.contains(ending);
    } else {
      throw Error("replay", path_.string(), fmt::format("line {} is damaged", number));
    }
    normalizer_.learn(text, request.is_object());
  }
  normalizer_.add_span(time_of(header) - 1s, last + 1s);
}

// This run's span starts here, after any build, and lasts longer than the recorded one is likely to have.
void Recording::index_normalized() {
  const auto now = std::chrono::system_clock::now();
  normalizer_.add_span(now - 10min, now + 1h);
  for (size_t i = 0; i < exchanges_.size(); ++i) {
    if (exchanges_[i].is_list) {
      lists_[exchanges_[i].subject].push_back(i);
      continue;
    }
    const Json request = request_of(exchanges_[i]);
    exact_[sha256_hex(to_text(request))].push_back(i);
    alike_[sha256_hex(to_text(normalizer_.of(request, exchanges_[i].ids)))].push_back(i);
  }
}

Json Recording::describe() const {
  return {{"recording", real_path(path_).string()}, {"sha256", hash_}, {"ignored", ignored_}};
}

std::string Recording::read(const Line& line) const {
  std::string text(line.size, '\0');
  if (::pread(file_.get(), text.data(), text.size(), static_cast<off_t>(line.offset)) < 0)
    throw system_error("read", path_.string());
  return text;
}

Json Recording::request_of(const Exchange& exchange) const {
  return Json::parse(read(exchange.request)).at("request");
}

Json Recording::normalized(const Json& request) const {
  Strings ids;
  return normalizer_.of(request, ids);
}

// The recorded list as it stood just before the next call in the recording.
std::optional<size_t> Recording::list_for(const std::string& subject) const {
  const auto found = lists_.find(subject);
  if (found == lists_.end()) return std::nullopt;
  size_t next = reached_;
  while (next < exchanges_.size() && exchanges_[next].is_list) ++next;
  const auto after = std::ranges::lower_bound(found->second, next);
  return after == found->second.begin() ? *after : *std::prev(after);
}

// The first unused candidate among those that share the most ids with the request. An id that is equal in
// both runs wasn't random, so it identifies the request.
std::optional<size_t> Recording::best_of(std::deque<size_t>& candidates, const Strings& ids) const {
  constexpr size_t kMostTried = 1000;
  while (!candidates.empty() && exchanges_[candidates.front()].used) candidates.pop_front();
  std::optional<size_t> best;
  size_t most = 0;
  for (size_t i = 0; i < std::min(candidates.size(), ids.empty() ? 1 : kMostTried); ++i) {
    const Exchange& exchange = exchanges_[candidates[i]];
    size_t shared = 0;
    for (size_t at = 0; at < std::min(ids.size(), exchange.ids.size()); ++at) {
      const auto now = renamed_.find(exchange.ids[at]);
      shared += ids[at] == (now != renamed_.end() ? now->second : exchange.ids[at]) ? 1 : 0;
    }
    if (!exchange.used && (!best || shared > most)) std::tie(best, most) = std::pair(candidates[i], shared);
  }
  return best;
}

std::optional<size_t> Recording::match(const Json& request) {
  if (alike_.empty() && lists_.empty()) index_normalized();
  if (is_list(request)) return list_for(subject_of(request));
  Strings ids;
  const Json alike = normalizer_.of(request, ids);
  auto found = best_of(exact_[sha256_hex(to_text(request))], {});
  if (!found) found = best_of(alike_[sha256_hex(to_text(alike))], ids);
  if (!found) return std::nullopt;
  Exchange& exchange = exchanges_[*found];
  exchange.used = true;
  ++used_;
  reached_ = std::max(reached_, *found + 1);
  const auto is_token = [](const std::string& id) { return id.size() >= 16 && is_word(id, "-_"); };
  for (size_t i = 0; i < std::min(ids.size(), exchange.ids.size()); ++i) {
    if (!is_token(ids[i]) || !is_token(exchange.ids[i]) || ids[i] == exchange.ids[i]) continue;
    exchange.renamed.emplace_back(exchange.ids[i], ids[i]);
    renamed_[exchange.ids[i]] = ids[i];
  }
  return found;
}

Json Recording::parts(size_t exchange, size_t from) const {
  const Exchange& found = exchanges_.at(exchange);
  Json parts = Json::array();
  for (size_t size = 0; from < found.parts.size() && size < 256 * kKiB; size += found.parts[from++].size) {
    std::string text = read(found.parts[from]);
    // A client may check that its id comes back.
    for (const auto& [old_id, new_id] : found.renamed) {
      for (size_t at = 0; (at = text.find(old_id, at)) != std::string::npos; at += new_id.size())
        text.replace(at, old_id.size(), new_id);
    }
    parts.push_back(Json::parse(RequestNormalizer::renamed(std::move(text), renamed_)));
  }
  return parts;
}

Difference Recording::difference(const Json& request) const {
  constexpr size_t kMostTried = 32;
  const Json made = normalized(request);
  const std::string subject = subject_of(request);
  std::optional<Difference> nearest;
  size_t tried = 0;
  for (const bool same_subject : {true, false}) {
    for (size_t i = 0; i < exchanges_.size() && tried < kMostTried && !is_list(request); ++i) {
      const Exchange& exchange = exchanges_[i];
      if (exchange.used || exchange.is_list || (exchange.subject == subject) != same_subject) continue;
      ++tried;
      std::string hunks = compare(normalized(request_of(exchange)), made);
      if (!nearest || hunks.size() < nearest->hunks.size())
        nearest = {subject + " differs from the recording", std::move(hunks)};
    }
    if (nearest) return *nearest;
  }
  return {subject + " is not in the recording", compare(nullptr, made)};
}

std::optional<Difference> Recording::unused() const {
  const auto found = std::ranges::find_if(
      exchanges_, [](const Exchange& each) { return !each.used && !each.is_list && each.ended; });
  if (found == exchanges_.end()) return std::nullopt;
  return Difference{found->subject + " is in the recording, and was not asked for",
                    compare(normalized(request_of(*found)), nullptr)};
}

size_t Recording::size() const {
  return static_cast<size_t>(std::ranges::count(exchanges_, false, &Exchange::is_list));
}

}  // namespace mcpsidecar::replay
