#include <poll.h>

#include <mutex>
#include <thread>

#include <nlohmann/json.hpp>

#include "mcpsidecar/base/fd.hpp"
#include "mcpsidecar/base/tasks.hpp"
#include "mcpsidecar/mcp/transports.hpp"

namespace mcpsidecar::mcp {
namespace {

constexpr size_t kMaxConcurrent = 64;
constexpr size_t kMaxWaiting = 1024;

class StdioServer {
 public:
  StdioServer(Service& service, int output) : server_(service), output_(output) {
    envelope_.session->connect(channel_.outlet);
  }

  ~StdioServer() {
    input_ended_.request_stop();
    envelope_.session->connect({});
  }

  void take(std::string_view line, bool whole) {
    if (!whole) {
      send(error_message(nullptr, RpcError(code::kInvalidRequest,
                                           "A message may be at most " + format_size(kMaxRequestSize))));
      return;
    }
    if (trim(line).empty()) return;
    const Accepted accepted = server_.accept(line, envelope_);
    const auto answer = [this, accepted] {
      if (const Reply reply = accepted.answer(channel_); reply.message) send(*reply.message);
    };
    if (accepted.quick) return answer();
    (accepted.endless ? streams_ : calls_).run(answer);
    while (calls_.backlog() + streams_.backlog() >= kMaxWaiting) std::this_thread::sleep_for(Milliseconds(1));
  }

 private:
  // There is one client, so waiting for it holds up no other. If it has gone, its input ends too.
  void send(const Json& message) try {
    const std::scoped_lock lock(mutex_);
    write_all(output_, to_text(message) + "\n", "to the client");
  } catch (const Error&) {
    input_ended_.request_stop();
  }

  Server server_;
  int output_;
  std::mutex mutex_;
  std::stop_source input_ended_;
  Envelope envelope_;
  Channel channel_{[this](const Json& message) { send(message); }, input_ended_.get_token()};
  Tasks streams_{kMaxConcurrent};
  Tasks calls_{kMaxConcurrent};
};

}  // namespace

void serve_stdio(Service& service, int input, int output) {
  StdioServer server(service, output);
  LineSplitter lines(kMaxRequestSize, [&](std::string_view line, bool whole) { server.take(line, whole); });
  for (;;) {
    pollfd readable{input, POLLIN, 0};
    poll_until({&readable, 1}, kNever);
    const auto bytes = read_some(input);
    if (bytes && bytes->empty()) break;
    lines.feed(bytes.value_or(""));
  }
  lines.finish();
}

}  // namespace mcpsidecar::mcp
