#include "mcpsidecar/session/interpreter.hpp"

#include <fmt/format.h>

#include <csignal>

#include "mcpsidecar/base/embedded.hpp"
#include "mcpsidecar/base/request_error.hpp"
#include "mcpsidecar/session/session.hpp"

namespace mcpsidecar::session {

struct Interpreter::Process {
  Process(std::shared_ptr<SessionContainers> its_containers, const link::ExecRequest& request,
          Transcript& transcript)
      : containers(std::move(its_containers)),
        // Between cells, what a thread or a child prints goes only to the log, so that it never has to wait.
        execution(containers->sandbox(), request,
                  [this, &transcript](link::Channel channel, std::string_view bytes) {
                    if (channel == link::Channel::kControlOut) return false;
                    transcript.add(bytes);
                    return !has_cell;
                  }) {
    execution.close();
  }

  const std::shared_ptr<SessionContainers> containers;
  std::atomic<bool> has_cell{false};
  std::atomic<bool> wants_interrupt{false};
  std::atomic<bool> was_restarted{false};
  std::atomic<bool> has_begun{false};
  const runtime::Execution execution;
};

// One cell, from its request to its end.
class Interpreter::CellRun {
 public:
  CellRun(Process& process, const Sinks& sinks, Milliseconds timeout)
      : process_(process), sinks_(sinks), timeout_(timeout) {}

  Json finish(const std::stop_token& stop) {
    const runtime::Execution& execution = process_.execution;
    for (bool is_over = false; !is_over && !count_;) {
      execution.sandbox().wait(
          {.deadline = deadline_, .stop = gave_up_for_.empty() ? stop : std::stop_token()}, [&] {
            is_over = execution.is_over();
            return is_over || execution.has_output() || (has_begun_ && process_.wants_interrupt);
          });
      execution.read_output([this](link::Channel channel, std::string_view bytes) { take(channel, bytes); });
      if (!count_ && !is_over) enforce(stop);
    }
    Json result{{"outcome", has_error_ ? "error" : "ok"}, {"state_lost", !count_}};
    if (count_) result["execution_count"] = *count_;
    if (!count_) describe_death(result);
    if (!gave_up_for_.empty()) {
      result["outcome"] = gave_up_for_;
      result["detail"] = fmt::format("it was {}{}", count_ ? "interrupted" : "killed",
                                     gave_up_for_ == "timeout" ? " after " + format_duration(timeout_) : "");
    }
    return result;
  }

 private:
  // The time limit starts with the cell, and not with the interpreter.
  static constexpr std::chrono::seconds kStartTimeout{120};
  static constexpr std::chrono::seconds kInterruptTimeout{2};
  static constexpr std::chrono::seconds kKillTimeout{30};
  static constexpr Bytes kLongestLine = 16 * kMiB;

  void take(link::Channel channel, std::string_view bytes) {
    if (channel == link::Channel::kControlOut) return lines_.feed(bytes);
    if (has_begun_) return sinks_.output(channel, bytes);
    // The pipes are read in no fixed order, so this may be the cell's own output.
    early_output_[channel] += bytes.substr(0, link::kWindow - early_output_[channel].size());
  }

  void take_line(std::string_view line) {
    const Json message = parse_json(line, kMaxJsonDepth, 4 * kLongestLine).value_or(Json());
    const std::string type = text_member(message, "type");
    if (message.is_null())
      sinks_.message(
          {{"type", "result"}, {"is_main", false}, {"data", {{"text/plain", "[A result is too large]"}}}});
    if (type == "begin" && !std::exchange(has_begun_, true)) {
      process_.has_begun = true;
      for (const auto& [channel, bytes] : std::exchange(early_output_, {})) sinks_.output(channel, bytes);
      if (gave_up_for_.empty()) deadline_ = Clock::now() + timeout_;
    }
    if (type == "error") has_error_ = true;
    if (type == "result" || type == "error") sinks_.message(message);
    if (const Json& count = member(message, "execution_count"); type == "end")
      count_ = count.is_number_unsigned() ? count.get<size_t>() : 0;
  }

  void enforce(const std::stop_token& stop) {
    const runtime::Execution& execution = process_.execution;
    const bool is_late = Clock::now() >= deadline_;
    if (gave_up_for_.empty() && (is_late || stop.stop_requested())) {
      gave_up_for_ = is_late ? "timeout" : "cancelled";
      process_.wants_interrupt = true;
      deadline_ = Clock::now() + kInterruptTimeout;
    } else if (is_late && !std::exchange(was_killed_, true)) {
      execution.kill();
      deadline_ = Clock::now() + kKillTimeout;
    } else if (is_late) {
      execution.sandbox().fail("its supervisor stopped answering");
    }
    if (has_begun_ && process_.wants_interrupt.exchange(false)) execution.signal(SIGINT);
  }

  void describe_death(Json& result) {
    const Ending ending =
        await_ending(process_.execution, [](link::Channel /*channel*/, std::string_view /*bytes*/) {});
    if (!process_.has_begun && (ending.outcome == "exited" || ending.outcome == "not_started")) {
      throw RequestError(
          409, "no_interpreter",
          fmt::format(
              "the interpreter can't start: {}. It needs python3 and IPython in the image, as in the "
              "templates python and data",
              ending.detail.empty() ? last_lines(early_output_[link::Channel::kStderr], 1) : ending.detail));
    }
    result["outcome"] = ending.outcome;
    result["detail"] = ending.detail.empty()
                           ? fmt::format("the interpreter exited with code {}", ending.exit_code)
                           : ending.detail;
    if (process_.was_restarted) result["detail"] = "the interpreter was restarted";
  }

  Process& process_;
  const Sinks& sinks_;
  const Milliseconds timeout_;
  Deadline deadline_ = Clock::now() + kStartTimeout;
  LineSplitter lines_{kLongestLine, [this](std::string_view line, bool /*whole*/) { take_line(line); }};
  std::map<link::Channel, std::string> early_output_;
  // "timeout" or "cancelled".
  std::string gave_up_for_;
  bool has_begun_ = false;
  bool has_error_ = false;
  bool was_killed_ = false;
  // Set at the cell's end.
  std::optional<size_t> count_;
};

std::shared_ptr<Interpreter::Process> Interpreter::obtain(
    const std::shared_ptr<SessionContainers>& containers, bool& lost_state) {
  const std::scoped_lock lock(mutex_);
  if (process_ && !process_->execution.has_ended()) return process_;
  lost_state = process_ != nullptr;
  link::ExecRequest request = containers->request(
      {"python3", "-u", "-c", embedded_file("src/session/assets/interpreter.py"), directory},
      session_.terms.environment);
  request.directory = "/";
  request.control_channel = true;
  return process_ = std::make_shared<Process>(containers, request, session_.transcript);
}

Json Interpreter::run(const Cell& cell, const Sinks& sinks, const std::stop_token& stop) {
  const Milliseconds timeout = session_.timeout_for(cell.timeout);
  check_arguments({}, cell.environment);
  const SandboxUse use = session_.use();
  std::unique_lock turn(turn_, std::defer_lock);
  while (!turn.try_lock_for(Milliseconds(100))) {
    if (stop.stop_requested())
      throw RequestError(409, "cancelled", "it was cancelled while another cell ran");
  }
  const Deadline started = Clock::now();
  Json fields{{"code_id", random_hex(8)}, {"context", id}};
  Json at_start = fields;
  at_start.update({{"code", cell.code}, {"timeout_ms", timeout.count()}});
  session_.record("code_start", std::move(at_start));
  session_.transcript.add(fmt::format(">>> {}\n", cell.code));

  bool lost_earlier = false;
  const auto process = obtain(use.containers, lost_earlier);
  process->wants_interrupt = false;
  process->has_cell = true;
  const auto conclude = [&](Json result) {
    process->has_cell = false;
    if (result["state_lost"] == true) {
      process->execution.kill();
      const std::scoped_lock lock(mutex_);
      if (process_ == process) process_.reset();
    }
    if (lost_earlier) result["state_lost"] = true;
    result["duration_ms"] = std::chrono::duration_cast<Milliseconds>(Clock::now() - started).count();
    fields.update(result);
    session_.record("code_end", fields);
    return result;
  };
  process->execution.send(to_text({{"code", cell.code}, {"env", cell.environment}}) + "\n",
                          link::Channel::kControlIn);
  Json result;
  try {
    result = CellRun(*process, sinks, timeout).finish(stop);
  } catch (const std::exception& error) {
    conclude({{"outcome", "not_started"}, {"detail", error.what()}, {"state_lost", true}});
    throw;
  }
  return conclude(std::move(result));
}

bool Interpreter::interrupt() {
  const std::scoped_lock lock(mutex_);
  if (!process_ || !process_->has_cell) return false;
  session_.record("interpreter_interrupt", {{"context", id}});
  process_->wants_interrupt = true;
  process_->execution.sandbox().notify();
  return true;
}

void Interpreter::restart() {
  std::unique_lock lock(mutex_);
  if (!process_) return;
  session_.record("interpreter_restart", {{"context", id}});
  const auto process = std::move(process_);
  lock.unlock();
  process->was_restarted = true;
  const runtime::Execution& execution = process->execution;
  execution.kill();
  execution.sandbox().wait(Timeout::of(std::chrono::seconds(5)), [&] { return execution.is_over(); });
}

std::shared_ptr<Interpreter> Interpreters::obtain(const std::string& id, const std::string& directory) {
  constexpr size_t kMost = 8;
  const std::scoped_lock lock(mutex_);
  if (interpreters_.contains(id)) return interpreters_[id];
  if (!is_word(id, "-_.") || id.size() > 64)
    throw RequestError(400, "bad_request", "a context's name has up to 64 letters, digits and -_.");
  if (id != kDefault && interpreters_.size() - interpreters_.count(kDefault) >= kMost)
    throw RequestError(429, "session_busy",
                       fmt::format("a session may have {} contexts beside the default one", kMost));
  return interpreters_[id] = std::make_shared<Interpreter>(session_, id, session_.normalized(directory));
}

std::shared_ptr<Interpreter> Interpreters::find(const std::string& id) {
  for (const auto& each : all()) {
    if (each->id == id) return each;
  }
  throw RequestError(404, "no_such_context", "there is no such context");
}

std::vector<std::shared_ptr<Interpreter>> Interpreters::all() {
  obtain(kDefault);
  const std::scoped_lock lock(mutex_);
  std::vector<std::shared_ptr<Interpreter>> found;
  found.reserve(interpreters_.size());
  for (const auto& [id, each] : interpreters_) found.push_back(each);
  return found;
}

void Interpreters::remove(const std::string& id) {
  find(id)->restart();
  const std::scoped_lock lock(mutex_);
  interpreters_.erase(id);
}

Json run_whole(Interpreter& interpreter, const Cell& cell, Bytes max_output, const std::stop_token& stop) {
  constexpr Bytes kMaxResults = 32 * kMiB;
  Capture capture(max_output);
  Json shown{{"results", Json::array()}, {"results_left_out", 0}, {"error", nullptr}};
  Bytes size = 0;
  const auto keep = [&](Json message) {
    const bool is_error = message["type"] == "error";
    message.erase("type");
    size += parsed_size(to_text(message));
    if (is_error)
      shown["error"] = std::move(message);
    else if (size <= kMaxResults)
      shown["results"].push_back(std::move(message));
    else
      shown["results_left_out"] = shown["results_left_out"].get<size_t>() + 1;
  };
  Json result = interpreter.run(
      cell, {[&](link::Channel channel, std::string_view bytes) { capture.add(channel, bytes); }, keep},
      stop);
  result.update(shown);
  capture.describe(result);
  return result;
}

}  // namespace mcpsidecar::session
