#include "mcpsidecar/serve/live.hpp"

#include <fmt/format.h>

#include <csignal>
#include <thread>

#include "mcpsidecar/serve/responses.hpp"

namespace mcpsidecar::serve {
namespace {

using namespace std::chrono_literals;

// How much unread stdin is buffered, so that a cancel message sent after that input is still received.
constexpr Bytes kMaxUnreadInput = 16 * kMiB;

// As JSON and base64 it can grow nearly eightfold, and common clients refuse a message past 1 MiB.
constexpr Bytes kMaxPiece = 64 * kKiB;

Json error_message(const std::exception& error) {
  return {{"type", "error"}, {"error", describe_error(error)}};
}

void speak_or_explain(const Speaker& speak, const SendMessage& send, const std::stop_token& stop) {
  try {
    speak(send, stop);
  } catch (const std::exception& error) {
    send(error_message(error));
  }
}

void send_exit(const session::Ending& ending, OutputMessages& messages, const SendMessage& send) {
  messages.flush();
  Json last = ending.describe();
  last["type"] = "exit";
  send(last);
}

Speaker command_output(session::RunningCommand& running) {
  return [&running](const SendMessage& send, const std::stop_token& stop) {
    OutputMessages messages(send);
    send_exit(running.finish(
                  [&](link::Channel channel, std::string_view bytes) { messages.add(channel, bytes); }, stop),
              messages, send);
  };
}

// Two threads may use it.
SendMessage sender_to(http::WebSocket& socket) {
  return [&socket, mutex = std::make_shared<std::mutex>()](const Json& message) {
    if (const std::scoped_lock lock(*mutex); !socket.send(to_text(message))) socket.cut();
  };
}

// Runs `speak` on another thread while this one passes messages to `hear`. The socket is closed when `speak`
// returns.
void run_duplex(http::WebSocket& socket, const std::function<void(const std::stop_token&)>& speak,
                const std::function<void(const http::WebSocket::Message&)>& hear) {
  const std::jthread speaker([&](const std::stop_token& client_gone) {
    speak(client_gone);
    socket.close();
    if (Timeout{.stop = client_gone}.sleep(5s)) socket.cut();
  });
  // So that a proxy doesn't take a quiet connection for a dead one.
  const std::jthread pinger([&](const std::stop_token& client_gone) {
    while (Timeout{.stop = client_gone}.sleep(15s)) socket.ping();
  });
  while (const auto message = socket.receive()) hear(*message);
}

// A binary message is stdin.
Json order_in(const http::WebSocket::Message& message, std::string& input) {
  if (message.binary) input = message.bytes;
  if (message.binary) return {{"type", "stdin"}};
  Json order = json_body(message.bytes);
  if (member(order, "type") == "stdin" && !member(order, "text").is_string() &&
      member(order, "text_base64").is_null())
    throw RequestError(400, "bad_request", "a stdin message has a string in `text` or `text_base64`");
  input = read_bytes(order, "text");
  return order;
}

void take_input(const runtime::Execution& execution, const http::WebSocket::Message& message) {
  std::string input;
  const std::string type = text_member(order_in(message, input), "type");
  if (type == "stdin") return void(execution.write(input, kMaxUnreadInput));
  if (type == "eof") return execution.close();
  if (type == "cancel") return execution.kill();
  throw RequestError(400, "bad_request", "a message's `type` is stdin, eof or cancel");
}

void take_input(session::BackgroundCommand& command, const http::WebSocket::Message& message) {
  std::string input;
  Json order = order_in(message, input);
  const std::string type = text_member(order, "type");
  order.erase("type");
  if (type == "stdin") return command.write(input);
  if (type == "eof") return command.close_input();
  if (type == "cancel") return command.signal(SIGKILL);
  if (type == "signal") return command.signal(session::signal_named(text_member(order, "signal")));
  if (type == "resize") return command.resize(read_terminal_size(order));
  throw RequestError(400, "bad_request", "a message's `type` is stdin, eof, cancel, signal or resize");
}

}  // namespace

void OutputMessages::add(const std::string& type, std::string_view bytes) {
  for (size_t at = 0; at < bytes.size(); at += kMaxPiece) {
    std::string text = held_[type].append(bytes.substr(at, kMaxPiece));
    held_[type] = session::take_unfinished(text);
    emit(type, text);
  }
}

void OutputMessages::flush() {
  for (const auto& [type, rest] : std::exchange(held_, {})) emit(type, rest);
}

void OutputMessages::emit(const std::string& type, const std::string& text) const {
  Json message{{"type", type}};
  session::set_bytes(message, "text", text);
  if (!text.empty()) send_(message);
}

http::Response as_events(http::Stream& stream, const Speaker& speak) {
  mcp::open_events(stream);
  const mcp::Heartbeat::Subscription beating(heartbeat(), stream);
  const SendMessage send = [&](const Json& message) {
    stream.write(fmt::format("event: {}\ndata: {}\n\n", text_member(message, "type"), to_text(message)));
  };
  speak_or_explain(speak, send, stream.gone());
  return {};
}

http::Response exec_as_events(session::Session& session, const ExecRequest& request, http::Stream& stream) {
  session::RunningCommand running(session, request.command);
  running.input().write(request.input);
  running.input().close();
  return as_events(stream, command_output(running));
}

Speaker background_output(const std::shared_ptr<session::BackgroundCommand>& command, Bytes from) {
  return [command, from](const SendMessage& send, const std::stop_token& stop) {
    session::BackgroundCommand::Reader reader(command, from);
    if (reader.position() > from) send({{"type", "dropped"}, {"bytes", reader.position() - from}});
    OutputMessages messages([&](Json message) {
      message["offset"] = reader.position();
      send(message);
    });
    while (const auto piece = stop.stop_requested() ? std::nullopt : reader.next({.stop = stop}, kMaxPiece))
      messages.add(piece->channel, piece->bytes);
    if (const auto ending = command->ending()) send_exit(*ending, messages, send);
  };
}

void attach_over_socket(const std::shared_ptr<session::BackgroundCommand>& command, Bytes from,
                        http::WebSocket& socket) {
  const SendMessage send = sender_to(socket);
  const auto hear = [&](const http::WebSocket::Message& message) {
    try {
      take_input(*command, message);
    } catch (const RequestError& error) {
      send(error_message(error));
    }
  };
  run_duplex(
      socket,
      [&](const std::stop_token& stop) { speak_or_explain(background_output(command, from), send, stop); },
      hear);
}

void exec_over_socket(session::Session& session, http::WebSocket& socket) {
  const SendMessage send = sender_to(socket);
  std::optional<session::RunningCommand> running;
  try {
    std::jthread watchdog([&](const std::stop_token& heard) {
      if (Timeout{.stop = heard}.sleep(10s)) socket.cut();
    });
    const auto first = socket.receive();
    watchdog = {};
    if (!first) return;
    const ExecRequest request = read_exec_request(json_body(first->bytes));
    running.emplace(session, request.command).input().write(request.input);
  } catch (const std::exception& error) {
    return run_duplex(
        socket, [&](const std::stop_token& /*stop*/) { send(error_message(error)); },
        [](const auto& /*message*/) {});
  }

  std::mutex mutex;
  Json complaint;
  const auto speak = [&](const std::stop_token& stop) {
    speak_or_explain(
        command_output(*running),
        [&](const Json& message) {
          if (const std::scoped_lock lock(mutex); !complaint.is_null() && message["type"] == "exit")
            send(complaint);
          send(message);
        },
        stop);
  };
  run_duplex(socket, speak, [&](const http::WebSocket::Message& message) {
    try {
      take_input(running->input(), message);
    } catch (const RequestError& error) {
      const std::scoped_lock lock(mutex);
      complaint = error_message(error);
      running->input().kill();
    }
  });
}

void follow_over_socket(session::Session& session, http::WebSocket& socket) {
  const auto speak = [&](const std::stop_token& stop) {
    OutputMessages messages(sender_to(socket));
    Bytes position = 0;
    while (const auto more =
               stop.stop_requested() ? std::nullopt : session.transcript.next(position, {.stop = stop}))
      messages.add("log", *more);
    messages.flush();
  };
  run_duplex(socket, speak, [](const auto& /*message*/) {});
}

}  // namespace mcpsidecar::serve
