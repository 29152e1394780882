#include <fmt/format.h>

#include "mcpsidecar/crypto/hash.hpp"
#include "mcpsidecar/serve/connect_rpc.hpp"
#include "mcpsidecar/serve/e2b.hpp"

namespace mcpsidecar::serve::e2b {
namespace {

using session::BackgroundCommand;

link::TerminalSize size_in(const Json& pty) {
  const Json& size = member(pty, "size");
  return read_terminal_size({{"rows", member(size, "rows")}, {"columns", member(size, "cols")}});
}

session::Command read_command(const session::Session& session, const Json& message,
                              const http::Request& request) {
  const Json& process = member(message, "process");
  session::Command command{.argv = {text_member(process, "cmd")},
                           .environment = table_in(process, "envs"),
                           .directory = path_in(session, text_member(process, "cwd")),
                           .tag = text_member(message, "tag")};
  for (const Json& word : member(process, "args")) {
    if (!word.is_string()) throw RequestError(400, "bad_request", "an argument is not text");
    command.argv.push_back(word);
  }
  if (!member(message, "pty").is_null()) command.terminal = size_in(message["pty"]);
  // Clients write "no limit" as no header, or as a very long time.
  const auto most = static_cast<std::uint64_t>(session.terms.limits.max_timeout.count());
  const std::uint64_t asked = parse_unsigned(http::header(request.headers, "connect-timeout-ms")).value_or(0);
  command.timeout = Milliseconds(asked == 0 ? most : std::min(asked, most));
  return command;
}

std::shared_ptr<BackgroundCommand> selected(const session::Session& session, const Json& message) {
  const Json& selector = member(message, "process");
  for (const auto& each : session.commands.all()) {
    const bool matches = selector.contains("tag") ? selector["tag"] == each->command.tag
                                                  : member(selector, "pid") == each->pid();
    if (matches && !each->ending()) return each;
  }
  throw RequestError(404, "no_such_command", "no such process is running");
}

Json event_of(const char* kind, Json fields) { return {{"event", {{kind, std::move(fields)}}}}; }

Json end_of(const session::Ending& ending) {
  if (ending.outcome == "timeout") throw RequestError(504, ending.outcome, ending.detail);
  if (ending.outcome == "sandbox_lost") throw RequestError(410, ending.outcome, ending.detail);
  if (ending.outcome == "not_started") throw RequestError(400, ending.outcome, ending.detail);
  if (ending.outcome == "process_limit") throw RequestError(429, ending.outcome, ending.detail);
  const std::string status = fmt::format("exit status {}", ending.exit_code);
  Json end{{"exitCode", ending.exit_code},
           {"exited", ending.outcome == "exited" || ending.outcome == "disk_full"},
           {"status", status}};
  if (ending.exit_code != 0) end["error"] = ending.detail.empty() ? status : ending.detail;
  return end;
}

void send_events(BackgroundCommand::Reader& reader, const SendMessage& send, const std::stop_token& stop) {
  const BackgroundCommand& command = *reader.command;
  if (command.pid() != 0) send(event_of("start", {{"pid", command.pid()}}));
  while (const auto piece = stop.stop_requested() ? std::nullopt : reader.next({.stop = stop})) {
    const char* stream = piece->channel == link::Channel::kStdout ? "stdout" : "stderr";
    send(event_of("data", {{command.command.terminal ? "pty" : stream, base64_encode(piece->bytes)}}));
  }
  if (const auto ending = command.ending()) send(event_of("end", end_of(*ending)));
}

Json list_processes(const session::Session& session) {
  Json processes = Json::array();
  for (const auto& each : session.commands.all()) {
    if (each->ending()) continue;
    const session::Command& command = each->command;
    Json& process =
        processes.emplace_back(Json{{"pid", each->pid()},
                                    {"config",
                                     {{"cmd", command.argv.front()},
                                      {"args", Strings(command.argv.begin() + 1, command.argv.end())},
                                      {"envs", command.environment},
                                      {"cwd", session.absolute(command.directory)}}}});
    if (!command.tag.empty()) process["tag"] = command.tag;
  }
  return {{"processes", processes}};
}

Json control_process(const session::Session& session, std::string_view method, const Json& message) {
  if (method == "List") return list_processes(session);
  if (method == "Update") {
    selected(session, message)->resize(size_in(member(message, "pty")));
  } else if (method == "CloseStdin") {
    selected(session, message)->close_input();
  } else if (method == "SendSignal") {
    const Json& signal = member(message, "signal");
    selected(session, message)
        ->signal(session::signal_named(
            signal.is_string() ? std::string(split_once(text_member(message, "signal"), '_').second)
                               : to_text(signal)));
  } else if (method == "SendInput") {
    const Json& input = member(message, "input");
    selected(session, message)
        ->write(
            read_bytes({{"input_base64", member(input, input.contains("pty") ? "pty" : "stdin")}}, "input"));
  } else {
    throw not_offered(fmt::format("the call {}", text_prefix(method, 40)));
  }
  return Json::object();
}

}  // namespace

http::Response route_process(const SessionPointer& session, std::string_view method,
                             const http::Request& request) {
  if (method != "Start" && method != "Connect")
    return rpc::unary(request,
                      [&](const Json& message) { return control_process(*session, method, message); });
  return rpc::stream(request, event_of("keepalive", Json::object()), [&](const Json& message) -> Speaker {
    check_user(request);
    if (method == "Connect") {
      return [session, message](const SendMessage& send, const std::stop_token& stop) {
        BackgroundCommand::Reader from_now(selected(*session, message), UINT64_MAX);
        send_events(from_now, send, stop);
      };
    }
    const session::Command command = read_command(*session, message, request);
    return [session, command, has_input = command.terminal || member(message, "stdin") != false](
               const SendMessage& send, const std::stop_token& stop) {
      send_events(*session->commands.start(command, "", has_input), send, stop);
    };
  });
}

}  // namespace mcpsidecar::serve::e2b
