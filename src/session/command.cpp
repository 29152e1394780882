#include "mcpsidecar/session/command.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "mcpsidecar/base/log.hpp"
#include "mcpsidecar/base/request_error.hpp"
#include "mcpsidecar/session/session.hpp"

namespace mcpsidecar::session {

RunningCommand::RunningCommand(Session& session, const Command& command) : session_(session) {
  if (command.argv.empty() || command.argv.front().empty())
    throw RequestError(400, "bad_request", "the command names no program");
  const Milliseconds timeout = session.timeout_for(command.timeout);
  Environment environment = command.environment;
  environment.insert(session.terms.environment.begin(), session.terms.environment.end());
  check_arguments(command.argv, environment);
  // A variable's value may be a secret.
  Strings names;
  for (const auto& [name, value] : environment) names.push_back(name);
  if (command.terminal) environment.emplace("TERM", "xterm-256color");
  const std::string directory = session.absolute(command.directory);
  use_ = session.use();
  link::ExecRequest request = use_.containers->request(command.argv, std::move(environment));
  request.directory = directory;
  request.time_limit = timeout;
  if (command.terminal) request.terminal = {*command.terminal};
  session.record("command_start", {{"command_id", id},
                                   {"command", command.argv},
                                   {"cwd", directory},
                                   {"env", names},
                                   {"terminal", command.terminal.has_value()},
                                   {"timeout_ms", timeout.count()}});
  Strings words;
  std::ranges::transform(command.argv, std::back_inserter(words), shell_quote);
  session.transcript.add(fmt::format("$ {}\n", fmt::join(words, " ")));
  execution_.emplace(use_.containers->sandbox(), request);
}

RunningCommand::~RunningCommand() {
  if (recorded_) return;
  try {
    execution_->kill();
    finish([](link::Channel /*channel*/, std::string_view /*bytes*/) {}, {});
  } catch (const std::exception& error) {
    log::report(error);
  }
}

Ending RunningCommand::finish(const runtime::Execution::Sink& sink, const std::stop_token& stop) {
  Ending ending = await_ending(
      *execution_,
      [&](link::Channel channel, std::string_view bytes) {
        session_.transcript.add(bytes);
        sink(channel, bytes);
      },
      stop);
  recorded_ = true;
  Json fields = ending.describe();
  fields["command_id"] = id;
  session_.record("command_end", std::move(fields));
  return ending;
}

Json run_whole(Session& session, const Command& command, std::string_view input, Bytes max_output,
               const std::stop_token& stop) {
  RunningCommand running(session, command);
  if (!input.empty()) running.input().write(input);
  running.input().close();
  Capture capture(max_output);
  Json result =
      running
          .finish([&](link::Channel channel, std::string_view bytes) { capture.add(channel, bytes); }, stop)
          .describe();
  capture.describe(result);
  return result;
}

}  // namespace mcpsidecar::session
