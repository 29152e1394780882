#include <poll.h>

#include <mutex>
#include <thread>

#include <nlohmann/json.hpp>

#include "mcpsidecar/base/fd.hpp"
#include "mcpsidecar/base/tasks.hpp"
#include "mcpsidecar/mcp/message_text.hpp"
#include "mcpsidecar/mcp/oversized.hpp"
#include "mcpsidecar/mcp/server_transports.hpp"

namespace mcpsidecar::mcp {
namespace {

constexpr size_t kMaxConcurrent = 64;
constexpr size_t kMaxWaiting = 1024;

class StdioServer {
 public:
  // `output` takes one line at a time, without its end.
  StdioServer(Service& service, std::function<void(std::string)> output)
      : server_(service), output_(std::move(output)) {
    envelope_.session->connect(channel_.sink);
  }

  ~StdioServer() {
    input_ended_.request_stop();
    envelope_.session->connect({});
  }

  void cancel_all() const { envelope_.session->close(); }

  void refuse(const OversizedRequest& request) { send(request.error()); }

  void take(std::string_view line) {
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
    output_(message_text(message));
  } catch (const Error&) {
    input_ended_.request_stop();
  }

  Server server_;
  std::function<void(std::string)> output_;
  std::mutex mutex_;
  std::stop_source input_ended_;
  Envelope envelope_;
  Channel channel_{[this](const Json& message) { send(message); }, input_ended_.get_token()};
  Tasks streams_{kMaxConcurrent};
  Tasks calls_{kMaxConcurrent};
};

class LocalProgram final : public Program {
 public:
  explicit LocalProgram(Service& service) : service_(service) {}

  ~LocalProgram() override {
    reader_.reset();
    if (server_) server_->cancel_all();
  }

  void start(Hooks hooks) override {
    ended_ = hooks.ended;
    if (!server_)
      server_.emplace(service_, [hooks = std::move(hooks)](const std::string& line) {
        hooks.line(line, line.size() <= kMaxResponseSize);
      });
  }

  void write(std::string_view line) override {
    if (server_) reader_->run([this, text = std::string(line)] { server_->take(text); });
  }
  // The service keeps no state of its client, so it serves the next one as it is.
  void stop() override { ended_("it was stopped"); }

 private:
  Service& service_;
  std::function<void(const std::string&)> ended_;
  std::optional<StdioServer> server_;
  std::unique_ptr<Tasks> reader_ = std::make_unique<Tasks>(1);
};

}  // namespace

std::shared_ptr<Program> as_program(Service& service) { return std::make_shared<LocalProgram>(service); }

void serve_stdio(Service& service, int input, int output) {
  StdioServer server(service,
                     [output](const std::string& line) { write_all(output, line + "\n", "to the client"); });
  OversizedRequest current;
  bool is_oversized = false;
  LineSplitter lines(kMaxRequestSize, [&](std::string_view line, bool whole) {
    is_oversized = !whole;
    if (whole) server.take(line);
  });
  const auto end_line = [&] {
    if (std::exchange(is_oversized, false)) server.refuse(current);
    current = {};
  };
  for (;;) {
    pollfd readable{input, POLLIN, 0};
    poll_until({&readable, 1}, kNever);
    const auto bytes = read_from_peer(input);
    if (bytes && bytes->empty()) break;
    for (std::string_view rest = bytes ? *bytes : std::string_view(); !rest.empty();) {
      const std::string_view piece = rest.substr(0, std::min(rest.find('\n'), rest.size() - 1) + 1);
      rest.remove_prefix(piece.size());
      current.feed(piece);
      lines.feed(piece);
      if (piece.ends_with('\n')) end_line();
    }
  }
  lines.finish();
  end_line();
}

}  // namespace mcpsidecar::mcp
