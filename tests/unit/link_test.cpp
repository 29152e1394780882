#include <thread>

#include "mcpsidecar/link/client.hpp"
#include "mcpsidecar/link/frame.hpp"
#include "mcpsidecar/link/messages.hpp"
#include "support.hpp"

namespace mcpsidecar::link {
namespace {

using namespace std::chrono_literals;

TEST(Frames, SurviveAnySplit) {
  for_all([](const std::vector<std::pair<std::uint32_t, std::string>>& sent) {
    std::string bytes;
    for (const auto& [id, payload] : sent) append_frame(bytes, {FrameType::kData, id, payload});
    FrameDecoder decoder;
    std::vector<std::pair<std::uint32_t, std::string>> received;
    feed_in_pieces(bytes, [&](std::string_view piece) {
      decoder.feed(piece);
      while (const auto frame = decoder.next()) received.emplace_back(frame->id, frame->payload);
    });
    RC_ASSERT(received == sent);
  });
}

TEST(Messages, AnExecKeepsEveryByte) {
  for_all([](Strings argv, const Environment& environment) {
    argv.emplace_back("\xff");
    const ExecRequest back = ExecRequest::decode(ExecRequest{
        .argv = argv,
        .environment = environment,
        .confinement = {.syscalls = {.udp = true}}}.encode());
    RC_ASSERT(back.argv == argv && back.environment == environment &&
              back.confinement.syscalls == spec::SyscallGrants{.udp = true});
  });
}

TEST(Messages, ACutPayloadIsAnErrorAndNoCrash) {
  const std::string whole = OutputReport{{{"path", "reason"}}, 1}.encode();
  for (size_t size = 0; size < whole.size(); ++size)
    EXPECT_THROW(OutputReport::decode(whole.substr(0, size)), Error);
  EXPECT_EQ(OutputReport::decode(whole).skipped.at(0).reason, "reason");
}

TEST(Messages, APhraseIsWithinItsLimitOnceEscaped) {
  const Notice sent{Notice::Kind::kNoResolver, std::string(200, '\x1b')};
  const std::string subject = Notice::decode(sent.encode()).subject;
  EXPECT_EQ(subject.size(), 256);
  EXPECT_TRUE(subject.starts_with("\\x1b\\x1b"));
}

// Why the host gives up on a stand-in supervisor that sends `bytes` after the first exec.
std::string verdict_on(const std::string& bytes) {
  const TemporaryDirectory folder;
  const fs::path script = folder.path() / "frames";
  link::Client sandbox({"sh", "-c", R"(until [ -e "$0" ]; do sleep 0.01; done; cat "$0")", script.string()},
                       {}, {});
  sandbox.exec({.argv = {"x"}}, [](auto&&...) {});
  write_file(script, bytes);
  while (!sandbox.lost()) std::this_thread::sleep_for(1ms);
  return *sandbox.lost();
}

std::string frame(FrameType type, std::uint32_t id, const std::string& payload = {}) {
  std::string bytes;
  append_frame(bytes, {type, id, payload});
  return bytes;
}

TEST(LinkClient, EndsTheLinkOnAnyFrameThatASupervisorWouldNotSend) {
  const auto out = stream_id(1, Channel::kStdout);
  const auto in = stream_id(1, Channel::kStdin);
  const std::string exited = frame(FrameType::kExited, 1, ExitReport().encode());
  EXPECT_EQ(verdict_on(frame(FrameType::kHello, 0) + frame(FrameType::kData, out, "fine") + exited),
            "its container ended");

  EXPECT_THAT(verdict_on("Segmentation fault\n"), HasSubstr("a frame claims"));
  EXPECT_THAT(verdict_on(frame(FrameType::kData, out, std::string(kWindow + 1, 'x'))),
              HasSubstr("overran its window"));
  EXPECT_THAT(verdict_on(frame(FrameType::kData, stream_id(9, Channel::kStdout), "x")),
              HasSubstr("unknown command"));
  EXPECT_THAT(verdict_on(frame(FrameType::kData, in, "x")), HasSubstr("not its to send"));
  EXPECT_THAT(verdict_on(frame(FrameType::kExec, out)), HasSubstr("not its to send"));
  EXPECT_THAT(verdict_on(frame(FrameType::kCredit, in, number_payload(1))), HasSubstr("never sent"));
  EXPECT_THAT(verdict_on(frame(FrameType::kFile, 0)), HasSubstr("a file unasked"));
  EXPECT_THAT(verdict_on(frame(FrameType::kConnected, kFirstAccepted, ConnectionEnds().encode())),
              HasSubstr("made up a connection"));
  EXPECT_THAT(verdict_on(frame(FrameType::kLookup, 0, "example.com")), HasSubstr("made up a lookup"));
  EXPECT_THAT(verdict_on(exited + exited), HasSubstr("ended twice"));
  EXPECT_THAT(verdict_on(frame(FrameType::kExited, 1, ExitReport{.number = 256}.encode())),
              HasSubstr("out of range"));
}

TEST(Connections, HoldASupervisorToEachWindowAndForgetWhatHasEnded) {
  const auto connections = std::make_shared<Connections>();
  EXPECT_FALSE(connections->open({}, {}, 1));
  connections->attach([](auto... /*frame*/) {});
  const Connection first = connections->open({}, {}, 1).value();
  EXPECT_FALSE(connections->open({}, {}, 1));

  const auto handle = [&](FrameType type, Channel channel, const std::string& payload) {
    connections->handle({type, stream_id(kFirstDialed, channel), payload});
  };
  handle(FrameType::kData, Channel::kStdout, std::string(kConnectionWindow, 'x'));
  EXPECT_THAT(failure_of([&] { handle(FrameType::kData, Channel::kStdout, "x"); }), HasSubstr("overran"));
  first.send("ab");
  EXPECT_THAT(failure_of([&] { handle(FrameType::kCredit, Channel::kStdin, number_payload(3)); }),
              HasSubstr("never sent"));
  handle(FrameType::kEnd, Channel::kStdout, "");
  first.stop_sending();
  EXPECT_TRUE(connections->open({}, {}, 1));
}

TEST(Connections, CreditSmallReadsTogetherAndLoseNone) {
  const auto connections = std::make_shared<Connections>();
  std::vector<size_t> credits;
  connections->attach([&](FrameType type, std::uint32_t /*id*/, std::string_view payload) {
    if (type == FrameType::kCredit) credits.push_back(number_in(payload));
  });
  const Connection connection = connections->open({}, {}, 1).value();
  // Twice the window, which the supervisor may send only because credit comes back.
  for (size_t sent = 0; sent < 2 * kConnectionWindow; sent += kKiB) {
    connections->handle(
        {FrameType::kData, stream_id(kFirstDialed, Channel::kStdout), std::string(kKiB, 'x')});
    connection.consumed(kKiB);
  }
  EXPECT_EQ(credits, std::vector<size_t>(16, PendingCredit::kSmallest));
}

TEST(Outbox, HoldsAFrameUntilTheNextOrUntilItsTimeIsOver) {
  Pipe pipe = make_pipe();
  Outbox outbox(std::move(pipe.write));
  outbox.send_with_next(FrameType::kEnd, 1, {}, 1h);
  EXPECT_EQ(outbox.flush(), 0U);
  EXPECT_EQ(outbox.poll_entry().fd, -1);
  outbox.send(FrameType::kAlive, 2);
  // A frame that is due is not held back by a later one.
  outbox.send_with_next(FrameType::kEnd, 3, {}, 1h);
  outbox.flush();
  EXPECT_EQ(read_some(pipe.read.get()),
            frame(FrameType::kEnd, 1) + frame(FrameType::kAlive, 2) + frame(FrameType::kEnd, 3));

  outbox.send_with_next(FrameType::kEnd, 4, {}, 0ms);
  EXPECT_LE(outbox.held_until(), Clock::now());
  EXPECT_EQ(outbox.flush(), frame(FrameType::kEnd, 4).size());
  EXPECT_EQ(outbox.held_until(), kNever);
}

}  // namespace
}  // namespace mcpsidecar::link
