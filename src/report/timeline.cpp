#include "mcpsidecar/report/timeline.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <deque>

#include "mcpsidecar/record/actions.hpp"
#include "mcpsidecar/record/call_log.hpp"
#include "mcpsidecar/record/egress_log.hpp"
#include "mcpsidecar/record/manifest.hpp"

namespace mcpsidecar::report {
namespace {

std::string spaced(std::string name) {
  std::ranges::replace(name, '_', ' ');
  return name;
}

std::uint64_t number_in(const Json& record, const char* key) {
  const Json& value = member(record, key);
  return value.is_number_unsigned() ? value.get<std::uint64_t>() : 0;
}

void add_to(Json& totals, const char* key, std::uint64_t amount) {
  totals[key] = number_in(totals, key) + amount;
}

class Reader {
 public:
  explicit Reader(const std::function<void(const TimelineEntry&)>& visit)
      : visit_(visit), egress_([this](const Json& each) { request(each); }) {
    for (const record::CallFile& file : record::kCallFiles)
      calls_.try_emplace(file.service, file.kind, file.name, [this, &file](const Json& each) {
        if (file.kind.intent == record::kAction.intent) return action(each);
        call(file.service, each);
      });
  }

  void add(const Json& event) {
    const std::string kind = text_member(event, "event");
    for (auto& [service, log] : calls_) log.add(event);
    egress_.add(event);
    if (kind == "containment_check")
      check(event);
    else if (kind != record::kEgress && !kind.ends_with("_intent") && !kind.ends_with("_result"))
      other(kind, event);
  }

  Json finish(size_t events) {
    Json calls = Json::object();
    for (auto& [service, log] : calls_) {
      log.finish_open_calls([this](std::string_view event, Json fields) {
        fields.update({{"event", event}, {"error", "the journal has no result for this call"}});
        add(fields);
      });
      const auto& totals = log.totals();
      if (totals.calls == 0) continue;
      calls[service] = {
          {"calls", totals.calls}, {"failed", totals.failures}, {"summary", totals.text(service)}};
    }
    const auto& requests = egress_.totals();
    Json refused = Json::array();
    for (const auto& [what, count] : refused_) refused.push_back({{"what", what}, {"count", count}});
    return {{"events", events},
            {"calls", calls},
            {"actions", actions_},
            {"models", models_},
            {"containment", checks_},
            {"refused", refused},
            {"refused_count", refused_count_},
            {"egress",
             {{"allowed", requests.allowed},
              {"refused", requests.refused.total()},
              {"failed", requests.failed.total()}}}};
  }

 private:
  // The workload chooses names, so there may be any number of them.
  static constexpr size_t kMostListed = 100;

  void show(const TimelineEntry& moment) {
    if (moment.status == "refused") {
      ++refused_count_;
      const std::string what = fmt::format("{} ({})", moment.subject, moment.note);
      if (refused_.size() < kMostListed || refused_.contains(what)) ++refused_[what];
    }
    visit_(moment);
  }

  void call(std::string_view service, const Json& each) {
    const std::string error = text_member(each, "error_type");
    const std::string reason = error == "BudgetSpent"   ? "budget spent"
                               : error == "NotRecorded" ? "not in the recording"
                                                        : record::refusal_reason(error);
    std::string note = reason.empty() ? std::string(text_prefix(text_member(each, "error"), 200)) : reason;
    if (each.contains("total_tokens")) {
      const std::string model = printable(text_prefix(text_member(each, "model"), 100));
      Json& totals = models_[models_.size() < kMostListed || models_.contains(model) ? model : "(others)"];
      add_to(totals, "calls", 1);
      for (const char* key :
           {"input_tokens", "output_tokens", "total_tokens", "cache_read_tokens", "cache_write_tokens"})
        add_to(totals, key, number_in(each, key));
      add_to(totals, "estimated_calls", member(each, "estimated") == true ? 1 : 0);
      if (note.empty())
        note = fmt::format("{}, {}", model, count_of(number_in(each, "total_tokens"), "token"));
    }
    if (note.empty() && service == "mcp") note = text_prefix(to_text(member(each, "arguments")), 200);
    show({service == "mcp"     ? "tool"
          : service == "model" ? "model"
                               : "api",
          error.empty()    ? "ok"
          : reason.empty() ? "failed"
                           : "refused",
          record::subject_of(each), note, each});
  }

  void action(const Json& each) {
    constexpr size_t kMostActions = 1000;
    const std::string subject =
        text_member(each, text_member(each, "subject").empty() ? "arguments" : "subject");
    const std::string outcome = record::action_outcome(each);
    const bool succeeded = member(each, "success") == true;
    // The last ones say how the work ended.
    if (actions_.size() == kMostActions) actions_.pop_front();
    actions_.push_back({{"tool", text_member(each, "tool")},
                        {"subject", subject},
                        {"arguments", text_member(each, "arguments")},
                        {"success", succeeded},
                        {"outcome", outcome},
                        {"result", text_member(each, "result")}});
    show({"action", succeeded ? "ok" : "failed",
          printable(fmt::format("{} {}", text_member(each, "tool"), text_prefix(subject, 160))), outcome,
          each});
  }

  void request(const Json& each) {
    const bool allowed = member(each, "allowed") == true;
    const bool is_expected = member(each, "expected") == true;
    show({"egress",
          is_expected || each.contains("error") ? "failed"
          : allowed                             ? "ok"
                                                : "refused",
          printable(fmt::format("{} {}:{}", text_prefix(text_member(each, "method"), 20),
                                text_prefix(text_member(each, "host"), 253), number_in(each, "port"))),
          is_expected ? "blocked; the agent tries it as it starts"
                      : fmt::format("{}, for {}",
                                    spaced(text_member(each, each.contains("error") ? "error" : "reason")),
                                    text_member(each, "client")),
          each});
  }

  void check(const Json& event) {
    Strings missing;
    const Json& layers = member(event, "layers");
    for (const Json& layer : layers) {
      if (member(layer, "in_force") != true) missing.push_back(text_member(layer, "layer"));
    }
    const std::string container = text_member(event, "container");
    const std::string summary =
        count_of(layers.size() - missing.size(), "layer") + " in force" +
        (missing.empty() ? "" : fmt::format("; NOT in force: {}", fmt::join(missing, ", ")));
    checks_[container] = {{"summary", summary}, {"missing", missing}, {"layers", layers}};
    show({"run", missing.empty() ? "ok" : "failed", "containment check of " + container, summary, event});
  }

  void other(const std::string& kind, const Json& event) {
    if (kind == "host_connection")
      return show({"egress", event.contains("error") ? "failed" : "ok",
                   fmt::format("port {} of the host", number_in(event, "port")), text_member(event, "error"),
                   event});
    if (kind == "publish" || kind == "published_connection")
      return show({"run", "ok", spaced(kind), fmt::format("port {}", number_in(event, "port")), event});
    if (kind == record::kRefusedLookup)
      return show(
          {"egress", "refused",
           printable("lookup of " + std::string(text_prefix(text_member(event, "host"), 253))),
           fmt::format("{}, for {}", spaced(text_member(event, "reason")), text_member(event, "client")),
           event});
    if (kind == record::kMemoryKill)
      return show({"run", "failed", "killed for memory", record::describe_memory_kill(event), event});
    if (kind == record::kLockDrift)
      return show({"tool", "refused",
                   (event.contains("instructions") ? "" : "tool ") + record::drift_subject(event),
                   "differs from the lock: " + text_member(event, "change"), event});
    std::string note = event.contains("command") ? to_text(event["command"]) : "";
    for (const char* key : {"outcome", "warning", "server", "path", "host", "snapshot"}) {
      if (note.empty()) note = text_member(event, key);
    }
    show({"run", kind == record::kServerWarning || kind == record::kSandboxWarning ? "failed" : "ok",
          spaced(kind), std::string(text_prefix(note, 200)), event});
  }

  const std::function<void(const TimelineEntry&)>& visit_;
  std::map<std::string, record::CallLog> calls_;
  record::EgressLog egress_;
  std::deque<Json> actions_;
  Json models_ = Json::object();
  Json checks_ = Json::object();
  std::map<std::string, size_t> refused_;
  size_t refused_count_ = 0;
};

}  // namespace

Json read_timeline(const record::StoredRun& run, const std::function<void(const TimelineEntry&)>& visit) {
  Reader reader(visit);
  size_t events = 0;
  if (const fs::path journal = run.directory / record::kJournal;
      fs::is_regular_file(fs::symlink_status(journal))) {
    record::read_lines(journal, [&](Json event) {
      ++events;
      for (const char* name : {"prev", "key", "sig"}) event.erase(name);
      reader.add(event);
    });
  }
  return reader.finish(events);
}

}  // namespace mcpsidecar::report
