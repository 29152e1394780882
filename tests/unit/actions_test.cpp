#include "mcpsidecar/record/actions.hpp"

#include <fmt/format.h>

#include "mcpsidecar/record/journal.hpp"
#include "mcpsidecar/sidecar/action_log.hpp"
#include "mcpsidecar/sidecar/meter.hpp"
#include "support.hpp"

namespace mcpsidecar::sidecar {
namespace {

class Actions : public ::testing::Test {
 protected:
  // Each call of the reply, as "ID NAME SUBJECT".
  Strings reply(const Strings& messages) {
    Strings calls;
    ToolCallReader reader;
    for (const std::string& message : messages) {
      for (const ToolCall& call : reader.read(Json::parse(message))) {
        log_.record_call(call);
        calls.push_back(call.id + " " + call.name + " " + subject_of(call));
      }
    }
    return calls;
  }

  // Each result that the request adds, as "OUTCOME: TEXT".
  Strings request(const std::string& body) {
    events_.clear();
    log_.record_results(Json::parse(body));
    Strings results;
    for (const Json& event : events_)
      results.push_back(record::action_outcome(event) + ": " + text_member(event, "result"));
    return results;
  }

  std::vector<Json> events_;
  const Recorder recorder_ = [this](std::string_view, Json fields) { events_.push_back(std::move(fields)); };
  ActionLog log_{recorder_};
};

TEST_F(Actions, ChatCompletions) {
  EXPECT_THAT(
      reply(
          {R"({"choices": [{"message": {"tool_calls": [{"id": "a", "function": {"name": "sh", "arguments": "{\"command\": [\"ls\", \"x y\"]}"}}]}}]})"}),
      ElementsAre("a sh ls 'x y'"));
  EXPECT_THAT(
      reply(
          {R"({"choices": [{"delta": {"tool_calls": [{"index": 0, "id": "b", "function": {"name": "sh", "arguments": "{\"cm"}}]}}]})",
           R"({"choices": [{"delta": {"tool_calls": [{"index": 1, "id": "c", "function": {"name": "cat", "arguments": "{\"path\": \"p\"}"}}]}}]})",
           R"({"choices": [{"delta": {"tool_calls": [{"index": 0, "function": {"arguments": "d\": \"make\"}"}}]}}]})",
           R"({"choices": [{"delta": {}, "finish_reason": "tool_calls"}]})"}),
      ElementsAre("b sh make", "c cat p"));
  const std::string body =
      R"({"messages": [{"role": "tool", "tool_call_id": "of an earlier run", "content": "x"},
      {"role": "tool", "tool_call_id": "a", "content": "an earlier use of this id"},
      {"role": "tool", "tool_call_id": "a", "content": "one"}, {"role": "tool", "tool_call_id": "c", "content": [{"type": "text", "text": "two"}]}]})";
  EXPECT_THAT(request(body), ElementsAre("done: one", "done: two"));
  EXPECT_THAT(request(body), ElementsAre());
}

TEST_F(Actions, Messages) {
  EXPECT_THAT(
      reply(
          {R"({"type": "message", "content": [{"type": "tool_use", "id": "a", "name": "Bash", "input": {"command": "false"}}, {"type": "server_tool_use", "id": "s"}]})",
           R"({"type": "content_block_start", "index": 1, "content_block": {"type": "tool_use", "id": "b", "name": "Bash", "input": {}}})",
           R"({"type": "content_block_delta", "index": 1, "delta": {"partial_json": "{\"command\": \"cat log\"}"}})",
           R"({"type": "content_block_stop", "index": 1})"}),
      ElementsAre("a Bash false", "b Bash cat log"));
  EXPECT_THAT(
      request(
          R"({"messages": [{"content": [{"type": "tool_result", "tool_use_id": "a", "is_error": true, "content": "Exit code 2\n\u001b[31mred\u001b[0m"},
      {"type": "tool_result", "tool_use_id": "b", "content": [{"type": "text", "text": "Exit code 9"}, {"type": "image"},
      {"text": "{\"exit_code\":3}"}, {"text": "Wall time: 3s\nExit code: 7\nOutput:"}]}]}]})"),
      ElementsAre("exit 2: Exit code 2\nred",
                  "done: Exit code 9\n[image]\n{\"exit_code\":3}\nWall time: 3s\nExit code: 7\nOutput:"));
}

TEST_F(Actions, Responses) {
  const std::string script =
      R"j({"type": "custom_tool_call", "call_id": "a", "name": "exec", "input": "run({cmd: \"echo \\\"1\\\"\"}); run({\"cmd\":\"pwd\"}); cmd: \"cut"})j";
  EXPECT_THAT(reply({R"({"type": "response.output_item.done", "item": )" + script + "}",
                     R"({"type": "response.completed", "response": {"output": [)" + script + "]}}"}),
              ElementsAre("a exec echo \"1\"\npwd"));
  EXPECT_THAT(
      reply(
          {R"({"output": [{"type": "shell_call", "call_id": "b", "action": {"commands": ["ls", "id"]}}, {"type": "web_search_call", "id": "w"},
      {"type": "function_call", "call_id": "c", "name": "exec_command", "arguments": "{\"cmd\": \"make\"}"}]})"}),
      ElementsAre("b shell_call ls\nid", "c exec_command make"));
  EXPECT_THAT(
      request(
          R"({"input": [{"type": "custom_tool_call_output", "call_id": "a", "output": [{"text": "Script completed\nWall time 1 seconds\nOutput:\n"},
      {"text": "{\"exit_code\": 4, \"output\": \"1\"}"}, {"text": "{\"exit_code\": 0, \"output\": \"/\"}"}]},
      {"type": "shell_call_output", "call_id": "b", "output": [{"stdout": "x", "stderr": "y", "outcome": {"exit_code": 0}}]},
      {"type": "function_call_output", "call_id": "c", "output": "Chunk ID: 3f\nWall time: 0.1 seconds\nProcess exited with code 2\nOutput:\nno rule"}]})"),
      ElementsAre("exit 4: 1\n/", "exit 0: xy", "exit 2: no rule"));
}

TEST(ActionText, KeepsBothEndsAndNoPartOfASecretWhereverItIsCut) {
  const std::string secret = "QRSTUVWXYZQRSTUVWXYZ";
  for (size_t at = 2020; at < 2060; ++at) {
    Json fields;
    const std::string edge = std::string(at, '.');
    record::set_action_text(fields, "result",
                            fmt::format("start{0}{1}{2}{1}{0}end", edge, secret, std::string(100'000, '.')));
    record::mask_event(fields, Redactor({secret}));
    record::shorten_action_texts(fields);
    const std::string kept = fields["result"];
    EXPECT_TRUE(kept.starts_with("start") && kept.ends_with("end") && kept.size() < 4200);
    EXPECT_EQ(kept.find_first_of("QZ"), std::string::npos);
  }
}

TEST(Meter, CountsEveryIterationAndCachedTokensApart) {
  Meter anthropic(false);
  anthropic.read_whole(R"({"usage": {"input_tokens": 23000, "output_tokens": 1000, "iterations": [
      {"type": "compaction", "input_tokens": 180000, "output_tokens": 3500}, {"input_tokens": 23000, "output_tokens": 1000}]}})");
  EXPECT_EQ(anthropic.usage()->total, 207'500);
  Meter openai(false);
  openai.read_whole(
      R"({"usage": {"input_tokens": 100, "input_tokens_details": {"cached_tokens": 90}, "output_tokens": 5}})");
  EXPECT_EQ(std::pair(openai.usage()->total, openai.usage()->cache_read), std::pair(105UL, 90UL));
}

}  // namespace
}  // namespace mcpsidecar::sidecar
