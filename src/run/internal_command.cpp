#include "mcpsidecar/run/internal_command.hpp"

#include <fcntl.h>
#include <fmt/format.h>

namespace mcpsidecar::run {

using link::Channel;

namespace {

// The command gets none of the workload's environment variables, which could change its behaviour.
link::ExecRequest internal_request(const Workload& workload, const Strings& argv,
                                   InternalCommand::When when) {
  link::ExecRequest request =
      workload.request(argv, {{"GIT_NO_REPLACE_OBJECTS", "1"}, {"GIT_NO_LAZY_FETCH", "1"}}, Milliseconds(0));
  request.directory = "/";
  // The workload's own git may be running.
  if (when == InternalCommand::When::kAfter) request.environment["GIT_OPTIONAL_LOCKS"] = "0";
  return request;
}

}  // namespace

InternalCommand::InternalCommand(RunContainers& containers, When when, std::string purpose,
                                 const Strings& argv, const fs::path& output, Bytes limit)
    : containers_(containers),
      when_(when),
      purpose_(std::move(purpose)),
      file_name_(near_path(output)),
      file_(output.empty() ? Fd() : open_file(output, O_WRONLY | O_CREAT | O_TRUNC, 0600)),
      room_(limit),
      execution_(containers.workload.sandbox, internal_request(containers.workload, argv, when),
                 [this](Channel channel, std::string_view bytes) {
                   receive(channel, bytes);
                   return true;
                 }) {}

void InternalCommand::receive(Channel channel, std::string_view bytes) {
  const std::scoped_lock lock(mutex_);
  if (channel != Channel::kStdout) {
    if (errors_.size() < kMiB) errors_ += bytes;
    return;
  }
  if (bytes.size() > room_ && failure_.empty()) failure_ = "the sandbox sent more than its folders can hold";
  if (!failure_.empty()) return;
  room_ -= bytes.size();
  try {
    if (file_)
      write_all(file_.get(), bytes, file_name_.string());
    else
      output_ += bytes;
  } catch (const Error& error) {
    failure_ = error.what();
  }
}

void InternalCommand::await(const std::function<bool()>& done) {
  constexpr std::chrono::minutes kSilence(2);
  const link::Client& client = execution_.sandbox().link();
  if (when_ == When::kBefore) return containers_.await(done);
  // Not through the monitor, since a snapshot is taken on another thread than the main one.
  for (const Deadline asked = Clock::now(); !execution_.sandbox().wait(
           {std::max(asked, client.last_activity()) + kSilence}, [&] { return done() || client.lost(); });) {
    if (Clock::now() < client.last_activity() + kSilence) continue;
    execution_.kill();
    throw Error(purpose_, "", "nothing happened for " + format_duration(kSilence));
  }
  if (const auto cause = client.lost()) throw Error(purpose_, "", *cause);
}

void InternalCommand::write(std::string_view bytes) {
  for (size_t at = 0; at < bytes.size(); at += link::kWindow) {
    if (!execution_.send(bytes.substr(at, link::kWindow)) || execution_.exit()) return finish();
    await([this] { return execution_.unsent() == 0 || execution_.exit(); });
  }
}

int InternalCommand::wait() {
  execution_.close();
  await([this] { return execution_.is_complete(); });
  const link::ExitReport exit = execution_.exit().value();
  if (exit.kind == link::ExitReport::Kind::kNotContained) {
    if (const auto check = execution_.check(); check && when_ == When::kBefore)
      containers_.recorder.record_check("workload", *check);
    const auto [cause, hint] = split_once(exit.detail, '\n');
    throw Error(std::string(cause), std::string(hint));
  }
  const std::scoped_lock lock(mutex_);
  if (!failure_.empty()) throw Error(purpose_, "", failure_);
  if (exit.kind == link::ExitReport::Kind::kNotFound) return kNotFound;
  if (exit.kind != link::ExitReport::Kind::kExited) throw Error(purpose_, "", runtime::describe(exit));
  return exit.number;
}

void InternalCommand::finish() {
  if (wait() == 0) return;
  const std::string said = errors();
  std::string last = last_lines(said.substr(said.rfind('\0') + 1), 2);
  if (constexpr std::string_view kOwnPrefix = "mcpsidecar: error: "; last.starts_with(kOwnPrefix))
    last.erase(0, kOwnPrefix.size());
  throw Error(purpose_, "", last.empty() ? runtime::describe(execution_.exit().value()) : last,
              contains(last, "No space") ? "raise `disk` or `home` under [limits]" : "");
}

std::string InternalCommand::output() const {
  const std::scoped_lock lock(mutex_);
  return output_;
}

std::string InternalCommand::errors() const {
  const std::scoped_lock lock(mutex_);
  return errors_;
}

}  // namespace mcpsidecar::run
