#include <future>
#include <list>
#include <mutex>

#include "mcpsidecar/base/fd.hpp"
#include "mcpsidecar/base/log.hpp"
#include "mcpsidecar/mcp/transports.hpp"

namespace mcpsidecar::mcp {
namespace {

// Answers each request on a thread of its own, so that a slow call holds up no other.
class StdioServer {
 public:
  StdioServer(Service& service, int output) : service_(service), output_(output) {}

  void take(std::string_view line, bool whole) {
    using namespace std::chrono_literals;
    constexpr size_t kMaxConcurrent = 64;
    if (!whole) {
      send(error_message(nullptr, RpcError(code::kInvalidRequest,
                                           "A message may be at most " + format_size(kMaxRequestSize))));
      return;
    }
    if (trim(line).empty()) return;
    running_.remove_if([](const auto& task) { return task.wait_for(0s) == std::future_status::ready; });
    if (running_.size() >= kMaxConcurrent) running_.pop_front();  // waits for it
    running_.push_back(std::async(std::launch::async, [this, text = std::string(line)] { answer(text); }));
  }

 private:
  void answer(const std::string& text) {
    std::unique_lock lock(mutex_);
    const Envelope envelope = envelope_;
    lock.unlock();
    if (const Reply reply = dispatch(service_, text, envelope); reply.message) send(*reply.message);
  }

  void send(const Json& message) {
    const std::scoped_lock lock(mutex_);
    if (std::string agreed = text_member(member(message, "result"), "protocolVersion"); !agreed.empty())
      envelope_.revision = std::move(agreed);
    write_all(output_, to_text(message) + "\n", "to the client");
  }

  Service& service_;
  int output_;
  std::mutex mutex_;
  Envelope envelope_;
  std::list<std::future<void>> running_;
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
