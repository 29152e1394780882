#include "mcpsidecar/base/units.hpp"
#include "mcpsidecar/crypto/hash.hpp"
#include "mcpsidecar/replay/recorder.hpp"
#include "mcpsidecar/replay/recording.hpp"
#include "support.hpp"

namespace mcpsidecar::replay {
namespace {

const std::string kFirstId = "0b9f6a52-3c1e-4f7a-9d20-5e8c7b6a4f31";
const std::string kSecondId = "7d2e4c18-9a6b-4e03-8f51-c3b0a9d8e7f6";

Json request_with(const std::string& body, const std::string& type = "application/json") {
  return {{"kind", "api"},  {"name", "tickets"},    {"method", "POST"},
          {"path", "/new"}, {"content_type", type}, {"base64", base64_encode(body)}};
}

class Replay : public ::testing::Test {
 protected:
  void record(const Json& request, const std::string& reply = "done") {
    recorder_.take({{"exchange", ++last_}, {"request", request}});
    recorder_.take({{"exchange", last_}, {"base64", base64_encode(reply)}});
    recorder_.take({{"exchange", last_}, {"end", true}});
  }

  Recording recording(const Strings& ignored = {}, const spec::AgentPreset* agent = nullptr) const {
    write_file(folder_.path() / kRecording, text_);
    return {folder_.path() / kRecording, ignored, agent};
  }

  static std::string reply_to(Recording& from, const Json& request) {
    const auto found = from.match(stored_request(request, Redactor()));
    return found ? text_member(from.parts(*found, 0).at(0), "text") : "(no match)";
  }

  TemporaryDirectory folder_;
  std::string text_;
  std::uint64_t last_ = 0;
  Recorder recorder_{Redactor({"sk-planted-1234"}), [this](std::string_view line) { text_ += line; }};
};

TEST_F(Replay, AnswersInAnyOrderAndEachExchangeOnce) {
  record(request_with(R"({"a": 1, "b": 2})"), "first");
  record(request_with("other"), "other");
  record(request_with(R"({"a": 1, "b": 2})"), "second");
  Recording from = recording();
  EXPECT_EQ(reply_to(from, request_with("other")), "other");
  EXPECT_EQ(reply_to(from, request_with(R"({"b":2,"a":1})")), "first");
  EXPECT_THAT(from.unused()->hunks, HasSubstr("-a: 1"));
  EXPECT_EQ(reply_to(from, request_with(R"({"b":2,"a":1})")), "second");
  EXPECT_EQ(reply_to(from, request_with(R"({"b":2,"a":1})")), "(no match)");
  EXPECT_FALSE(from.unused());
}

TEST_F(Replay, AnIdOfTheRunMayDifferAndComesBackButAnUpstreamsMayNot) {
  record(request_with("make " + kFirstId), "made " + kFirstId);
  record(request_with("find"), "found " + kSecondId);
  record(request_with("close " + kSecondId));
  Recording from = recording();
  const std::string fresh = "11111111-2222-4333-8444-555555555555";
  EXPECT_EQ(reply_to(from, request_with("make " + fresh)), "made " + fresh);
  EXPECT_EQ(reply_to(from, request_with("close " + fresh)), "(no match)");
  EXPECT_EQ(reply_to(from, request_with("close " + kSecondId)), "done");
}

TEST_F(Replay, ConstantIdsTellRequestsApartAndAFreshOneIsRenamedInLaterAnswers) {
  const auto ask = [](const std::string& account, int n) {
    return request_with(to_text({{"account", account}, {"request_id", n}}));
  };
  record(ask(kFirstId, 1), "first");
  record(ask(kSecondId, 2), "second");
  record(request_with("make 99999999-2222-4333-8444-555555555555"));
  record(request_with("list"), "99999999-2222-4333-8444-555555555555");
  Recording from = recording();
  EXPECT_EQ(reply_to(from, ask(kSecondId, 3)), "second");
  EXPECT_EQ(reply_to(from, ask(kFirstId, 4)), "first");
  EXPECT_EQ(reply_to(from, request_with("make 11111111-2222-4333-8444-555555555555")), "done");
  EXPECT_EQ(reply_to(from, request_with("list")), "11111111-2222-4333-8444-555555555555");
}

TEST_F(Replay, OnlyATimeDuringEitherRunMayDiffer) {
  text_ = R"({"format":"mcpsidecar recording","format_version":1,"timestamp_utc":"2023-11-14T22:13:20.000Z"})"
          "\n";
  recorder_.take(
      {{"exchange", 1},
       {"request",
        request_with(
            R"({"at": 1700000000.25, "say": "2023-11-14 22:13:20.5 on 2023-11-14", "due": "2023-11-13"})")}});
  text_ =
      text_.substr(0, text_.rfind("\"timestamp_utc\"")) + "\"timestamp_utc\":\"2023-11-14T22:13:21.000Z\"}\n";
  recorder_.take({{"exchange", 1}, {"base64", base64_encode("done")}});
  const auto now = [](const char* due) {
    const std::string stamp = utc_timestamp();
    return request_with(to_text({{"at", std::time(nullptr)},
                                 {"say", stamp.substr(0, 19) + " on " + stamp.substr(0, 10)},
                                 {"due", due}}));
  };
  Recording from = recording();
  EXPECT_EQ(reply_to(from, now("2023-11-12")), "(no match)");
  EXPECT_EQ(reply_to(from, now("2023-11-13")), "done");
}

TEST_F(Replay, NamedMembersAndBoundariesMayDiffer) {
  record(request_with(R"({"requestId": 1, "seed": 1})"));
  record(request_with("--abc\r\nx\r\n--abc--", "multipart/form-data; boundary=abc"));
  Recording strict = recording();
  EXPECT_EQ(reply_to(strict, request_with(R"({"requestId": 2, "seed": 2})")), "(no match)");
  Recording lenient = recording({"seed"});
  EXPECT_EQ(reply_to(lenient, request_with(R"({"requestId": 2, "seed": 2})")), "done");
  EXPECT_EQ(reply_to(lenient, request_with("--d\r\nx\r\n--d--", "multipart/form-data; boundary=\"d\"")),
            "done");
}

TEST_F(Replay, ASecretIsMaskedHoweverItsReplyIsCut) {
  for_all([&] {
    text_.clear();
    feed_in_pieces("your key \xc3\xa9 is sk-planted-1234, and not sk-pl", [&](std::string_view piece) {
      recorder_.take({{"exchange", 1}, {"base64", base64_encode(piece)}});
    });
    recorder_.finish();
    std::string reply;
    for (const std::string_view line : split(text_, '\n'))
      reply += text_member(Json::parse(line), "text") +
               base64_decode(text_member(Json::parse(line), "base64")).value();
    RC_ASSERT(reply == "your key \xc3\xa9 is [REDACTED], and not sk-pl");
  });
}

TEST_F(Replay, ReadsAFileAsGitOrAnEditorLeavesIt) {
  record(request_with("one"));
  std::string saved = "\xef\xbb\xbf";
  for (const std::string_view line : split(text_, '\n')) saved.append(line).append("\r\n");
  text_ = saved + "\r\n";
  Recording from = recording();
  EXPECT_EQ(reply_to(from, request_with("one")), "done");
  text_ = saved + "<<<<<<< HEAD\n";
  EXPECT_THAT(failure_of([&] { recording(); }), HasSubstr("line 5 is damaged"));
}

TEST_F(Replay, OfAnAgentComparesHowEachCommandEndedAndNotItsOutputOrTheKernel) {
  const auto turn = [](const std::string& kernel, const std::string& output, bool failed) {
    const Json result{
        {"type", "tool_result"}, {"tool_use_id", "a"}, {"content", output}, {"is_error", failed}};
    Json request = request_with(
        to_text({{"system", "OS Version: " + kernel + "\nMore"}, {"messages", {{{"content", {result}}}}}}));
    request["kind"] = "model";
    return request;
  };
  record(turn("6.1", "passed in 0.3s", false));
  const spec::AgentPreset agent{.machine_labels = {"OS Version:"}};
  Recording strict = recording();
  EXPECT_EQ(reply_to(strict, turn("6.1", "passed in 0.4s", false)), "(no match)");
  Recording of_agent = recording({}, &agent);
  EXPECT_EQ(reply_to(of_agent, turn("6.1", "passed in 0.3s", true)), "(no match)");
  EXPECT_EQ(reply_to(of_agent, turn("7.0", "passed in 0.4s", false)), "done");
}

TEST_F(Replay, OfAnAgentIgnoresAReminderThatFollowsASlowCommand) {
  const auto turn = [](const std::string& last_messages) {
    Json request =
        request_with(R"({"messages": [{"role": "assistant", "content": "a"}, )" + last_messages + "]}");
    request["kind"] = "model";
    return request;
  };
  record(turn(R"({"role": "user", "content": [{"text": "b", "cache_control": {}}]})"));
  const spec::AgentPreset agent;
  Recording of_agent = recording({}, &agent);
  EXPECT_EQ(
      reply_to(of_agent,
               turn(R"({"role": "user", "content": [{"text": "b"}]}, {"role": "user", "content": "c"})")),
      "(no match)");
  EXPECT_EQ(
      reply_to(of_agent,
               turn(R"({"role": "user", "content": [{"text": "b"}]}, {"role": "system", "content": "c"})")),
      "done");
}

}  // namespace
}  // namespace mcpsidecar::replay
