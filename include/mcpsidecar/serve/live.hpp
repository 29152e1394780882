#pragma once

#include "mcpsidecar/http/stream.hpp"
#include "mcpsidecar/serve/requests.hpp"

namespace mcpsidecar::serve {

// Streams a session's output to a client as it is produced. Each message is a JSON object, with `type` and,
// for output, `text`.

using SendMessage = std::function<void(const Json&)>;

// Turns output into messages, and keeps a character from being split between two of them.
class OutputMessages {
 public:
  explicit OutputMessages(SendMessage send) : send_(std::move(send)) {}

  void add(const std::string& type, std::string_view bytes);
  void add(link::Channel channel, std::string_view bytes) {
    add(channel == link::Channel::kStdout ? "stdout" : "stderr", bytes);
  }
  void flush();

 private:
  void emit(const std::string& type, const std::string& text) const;

  SendMessage send_;
  std::map<std::string, std::string> held_;
};

// Sends what `speak` says as server-sent events, with heartbeats between them. What it throws becomes the
// last event. Its stop token tells it that the client has gone.
using Speaker = std::function<void(const SendMessage&, const std::stop_token&)>;
http::Response as_events(http::Stream& stream, const Speaker& speak);

// Runs a command, and sends its output as server-sent events. A client that disconnects cancels the command.
http::Response exec_as_events(session::Session& session, const ExecRequest& request, http::Stream& stream);

// Runs a command over a WebSocket. The client's first message is the exec request.
void exec_over_socket(session::Session& session, http::WebSocket& socket);

// Sends a background command's output from the offset `from`, and then how it ended.
Speaker background_output(const std::shared_ptr<session::BackgroundCommand>& command, Bytes from);
// The same over a WebSocket, which also takes input. The command goes on if the client leaves.
void attach_over_socket(const std::shared_ptr<session::BackgroundCommand>& command, Bytes from,
                        http::WebSocket& socket);

// Sends the session's log so far, and then what is added to it, until the session ends.
void follow_over_socket(session::Session& session, http::WebSocket& socket);

}  // namespace mcpsidecar::serve
