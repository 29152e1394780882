#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "mcpsidecar/base/error.hpp"

// The link between the host and a supervisor. A frame is its payload's length (4 bytes, little-endian), a
// type (1 byte), an id (4 bytes) and the payload.
namespace mcpsidecar::link {

enum class FrameType : std::uint8_t {
  // From the host. The id is an exec's.
  kConfigure = 1,  // SandboxSettings
  kExec,           // ExecRequest
  kSignal,         // a number, for the command's process group
  kDrain,          // kill this server once it has no connection left
  kFinish,         // kill everything, and sync the output a last time
  kResize,         // TerminalSize
                   // From the supervisor.
  kHello,          // in a pod, the supervisor's environment, each variable ended by a NUL
  kChecked,        // CheckReport
  kStarted,        // a number, the command's pid
  kExited,         // ExitReport
  kFinished,       // OutputReport
  kConnected,  // ConnectionEnds, of a connection that a listener has accepted. The id is new, and its stdin
               // and stdout streams carry the connection's bytes
  // From either. The id is a stream's.
  kData,
  kEnd,     // the sender has no more data
  kCredit,  // a number of bytes that the receiver has consumed
  kClose,   // the receiver wants no more data
  kFile,    // FileChange
  kAlive,   // the supervisor's heartbeat, while killed processes are slow to exit
  // From the host.
  kConnect,   // ConnectionEnds, of a connection to open inside the sandbox. The id is new, as for kConnected
  kResolved,  // Resolution, with the id of the kLookup, or 0 to listen with no query waiting
  // From the supervisor.
  kLookup,  // a name that the resolver was asked for
  kNotice,  // Notice
  // From the host, with the id of a server's exec: have it read its settings again. The supervisor sends it
  // back once the server listens anew.
  kReload,
  // From the host.
  kKillAll,  // the reason for killing every process. Later commands still start
};

inline constexpr size_t kMaxPayload = size_t{4} << 20;
// The flow-control window: how many bytes of a stream may be sent before kCredit acknowledges them.
inline constexpr size_t kWindow = size_t{1} << 20;

// A command's streams. Each value is the stream's descriptor number in the command.
enum class Channel : std::uint8_t { kStdin, kStdout, kStderr, kControlIn, kControlOut };
inline constexpr size_t kChannels = 5;
// A command on a terminal has no control channel, so that stream carries the terminal's output instead.
inline constexpr Channel kScreen = Channel::kControlOut;
// The host assigns ids below kFirstAccepted to commands, and ids from kFirstDialed on to the connections that
// it opens. The supervisor assigns those between to the connections that it accepts.
inline constexpr std::uint32_t kFirstAccepted = 1U << 28;
inline constexpr std::uint32_t kFirstDialed = 1U << 29;
// How many connections a supervisor accepts at once, and the window of each of their streams.
inline constexpr size_t kMaxConnections = 512;
inline constexpr size_t kConnectionWindow = size_t{256} << 10;

// The bytes that a stream's receiver has consumed and not yet credited. Every frame wakes three of the
// engine's processes on its way, so a small message gets no kCredit of its own.
class PendingCredit {
 public:
  // Far below a window, so that a sender never waits for credit that is being held back.
  static constexpr size_t kSmallest = kConnectionWindow / 8;

  // Returns the number of bytes to credit now, which may be 0.
  [[nodiscard]] size_t add(size_t consumed) {
    bytes_ += consumed;
    return bytes_ < kSmallest ? 0 : std::exchange(bytes_, 0);
  }

 private:
  size_t bytes_ = 0;
};

constexpr bool flows_in(Channel channel) {
  return channel == Channel::kStdin || channel == Channel::kControlIn;
}
constexpr std::uint32_t stream_id(std::uint32_t exec, Channel channel) {
  return (exec * std::uint32_t{kChannels}) + static_cast<std::uint32_t>(channel);
}
constexpr std::uint32_t exec_of(std::uint32_t stream) { return stream / kChannels; }
constexpr Channel channel_of(std::uint32_t stream) { return static_cast<Channel>(stream % kChannels); }

struct Frame {
  FrameType type;
  std::uint32_t id;
  std::string_view payload;
};

void append_frame(std::string& out, const Frame& frame);

class FrameDecoder {
 public:
  void feed(std::string_view bytes);
  // The next complete frame, or nullopt. Its payload is valid until the next feed(). Throws if the frame is
  // too large or has an unknown type.
  std::optional<Frame> next();

 private:
  std::string buffer_;
  size_t consumed_ = 0;
};

void append_number(std::string& out, std::uint64_t value, size_t width);
// Removes a little-endian number of `width` bytes from the front of `bytes`.
std::uint64_t take_number(std::string_view& bytes, size_t width);
std::string number_payload(size_t value);
size_t number_in(std::string_view payload);

// The error for a peer that breaks the protocol.
[[nodiscard]] Error violation(std::string cause);

}  // namespace mcpsidecar::link
