#include <csignal>

#include "mcpsidecar/serve/live.hpp"
#include "mcpsidecar/serve/responses.hpp"
#include "mcpsidecar/serve/routes.hpp"
#include "mcpsidecar/serve/values.hpp"

namespace mcpsidecar::serve {
namespace {

using CommandPointer = std::shared_ptr<session::BackgroundCommand>;

http::Response exec(const SessionPointer& session, const http::Request& request, Bytes max_output) {
  if (request.wants_upgrade)
    return {.upgrade = [session](http::WebSocket& socket) { exec_over_socket(*session, socket); }};
  if (request.method != "POST") throw wrong_method("POST, or a WebSocket");
  return later([session, live = wants_events(request), max_output,
                wanted = read_exec_request(posted_json(request))](http::Stream& stream) {
    if (live) return exec_as_events(*session, wanted, stream);
    return json_response(
        200, session::run_whole(*session, wanted.command, wanted.input, max_output, stream.gone()));
  });
}

http::Response background_commands(session::Session& session, const http::Request& request) {
  if (request.method == "POST") {
    ExecRequest wanted = read_exec_request(posted_json(request), true);
    wanted.command.timeout = wanted.command.timeout.value_or(session.terms.limits.max_timeout);
    return json_response(201, session.commands.start(wanted.command, wanted.input)->command->describe());
  }
  if (request.method != "GET") throw wrong_method("GET and POST");
  Json listed = Json::array();
  for (const CommandPointer& each : session.commands.all()) listed.push_back(each->describe());
  return json_response(200, {{"commands", listed}});
}

http::Response output_of(const SessionPointer& session, const std::string& id, const http::Request& request,
                         Bytes max_output) {
  const Query query(request, {"from", "wait"});
  const Bytes from = query.count("from", 0);
  const std::chrono::seconds wait(std::min<std::uint64_t>(query.count("wait", 0), 3600));
  if (request.wants_upgrade)
    return {.upgrade = [session, command = session->commands.find(id), from](http::WebSocket& socket) {
      attach_over_socket(command, from, socket);
    }};
  return later([session, id, from, wait, max_output, live = wants_events(request)](http::Stream& stream) {
    const CommandPointer command = session->commands.find(id);
    if (live) return as_events(stream, background_output(command, from));
    return json_response(200,
                         session::poll_output(command, from, max_output, Timeout::of(wait, stream.gone())));
  });
}

http::Response background_command(const SessionPointer& session, std::string_view tail,
                                  const http::Request& request, Bytes max_output) {
  const auto [id, action] = split_once(tail, '/');
  const CommandPointer command = session->commands.find(std::string(id));
  if (action.empty() && request.method == "GET")
    return output_of(session, command->id(), request, max_output);
  if (action.empty()) {
    if (request.method != "DELETE") throw wrong_method("GET and DELETE, or a WebSocket");
    if (!command->ending()) command->signal(SIGKILL);
  } else if (action == "input") {
    const Json body = posted_json(request);
    bool ends = false;
    read_members(body, {{"text", as_string}, {"text_base64", as_string}, {"eof", [&](const Json& v) {
                                                                            ends = as_boolean(v);
                                                                          }}});
    command->write(read_bytes(body, "text"));
    if (ends) command->close_input();
  } else if (action == "signal") {
    const Json name = member(posted_json(request), "signal");
    command->signal(session::signal_named(name.is_string() ? name.get<std::string>() : to_text(name)));
  } else if (action == "resize") {
    command->resize(read_terminal_size(posted_json(request)));
  } else {
    throw no_such_route();
  }
  return json_response(200, command->describe());
}

Speaker cell_output(session::Interpreter& interpreter, const session::Cell& cell) {
  return [&](const SendMessage& send, const std::stop_token& stop) {
    OutputMessages messages(send);
    // The type "error" is a failed request's.
    const auto show = [&](Json message) {
      if (message["type"] == "error") message["type"] = "exception";
      send(message);
    };
    Json last = interpreter.run(
        cell, {[&](link::Channel channel, std::string_view bytes) { messages.add(channel, bytes); }, show},
        stop);
    messages.flush();
    last["type"] = "exit";
    send(last);
  };
}

http::Response interpreter_route(const SessionPointer& session, std::string_view action,
                                 const http::Request& request, Bytes max_output) {
  const Json body = posted_json(request);
  std::string context = session::Interpreters::kDefault;
  session::Cell cell;
  MemberReaders readers{{"context", [&](const Json& v) { context = as_string(v); }}};
  if (action.empty()) {
    readers.insert({{"code", [&](const Json& v) { cell.code = as_string(v); }},
                    {"env", [&](const Json& v) { cell.environment = as_table(v); }},
                    {"timeout", [&](const Json& v) { cell.timeout = as_duration(v); }}});
  }
  read_members(body, readers);
  if (action == "interrupt")
    return json_response(200, {{"interrupted", session->interpreters.find(context)->interrupt()}});
  if (action == "restart") {
    session->interpreters.find(context)->restart();
    return {204};
  }
  if (!action.empty()) throw no_such_route();
  if (member(body, "code").is_null()) throw RequestError(400, "bad_request", "`code` is missing");
  return later([session, context, cell, max_output, live = wants_events(request)](http::Stream& stream) {
    const auto interpreter = session->interpreters.obtain(context);
    if (live) return as_events(stream, cell_output(*interpreter, cell));
    return json_response(200, session::run_whole(*interpreter, cell, max_output, stream.gone()));
  });
}

}  // namespace

std::optional<http::Response> route_commands(const SessionPointer& session, std::string_view rest,
                                             const http::Request& request, Bytes max_output) {
  const auto [part, tail] = split_once(rest, '/');
  if (rest == "exec") return exec(session, request, max_output);
  if (part == "interpreter") return interpreter_route(session, tail, request, max_output);
  if (part != "commands") return std::nullopt;
  return tail.empty() ? background_commands(*session, request)
                      : background_command(session, tail, request, max_output);
}

}  // namespace mcpsidecar::serve
