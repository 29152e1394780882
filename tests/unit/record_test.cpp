#include <fstream>

#include "mcpsidecar/record/output_mirror.hpp"
#include "mcpsidecar/record/run_record.hpp"
#include "support.hpp"

namespace mcpsidecar::record {
namespace {

using Operation = link::FileChange::Operation;

TEST(OutputMirror, RefusesWhatWouldLeaveItsFolderOrItsLimits) {
  const TemporaryDirectory folder;
  OutputMirror mirror(folder.path() / "output", 10, 2);
  mirror.apply({Operation::kResize, "a/b", 4});
  mirror.apply({Operation::kWrite, "a/b", 0, "data"});
  EXPECT_EQ(read_file(folder.path() / "output/a/b"), "data");

  for (const std::string& path : Strings{"../x", "/x", "a/../../x", "a//b", "a/", ".", "",
                                         std::string("a\0b", 3), std::string(1025, 'x')}) {
    EXPECT_THROW(mirror.apply({Operation::kResize, path}), Error) << path;
  }
  EXPECT_THROW(mirror.apply({Operation::kSymlink, "link", 0, ".."}), Error);
  EXPECT_THROW(mirror.apply({Operation::kMakeExecutable, "a/b"}), Error);
  EXPECT_THROW(mirror.apply({Operation::kWrite, "a/b", 1, "data"}), Error);
  EXPECT_THROW(mirror.apply({Operation::kResize, "c", 7}), Error);
  mirror.apply({Operation::kResize, "c", 6});
  EXPECT_THROW(mirror.apply({Operation::kResize, "third"}), Error);
  EXPECT_EQ(std::distance(fs::directory_iterator(folder.path()), {}), 1);
}

TEST(CallLog, ACallWhoseRecordCouldNotBeWrittenEndsAsUnfinished) {
  std::vector<Json> records;
  bool is_full = true;
  CallLog log(kMcpCall, "calls", [&](const Json& record) {
    if (is_full) throw Error("the disk is full");
    records.push_back(record);
  });
  log.add({{"event", kMcpCall.intent}, {"call", "1"}, {"tool", "search"}});
  EXPECT_THROW(log.add({{"event", kMcpCall.result}, {"call", "1"}, {"success", true}, {"result_length", 7}}),
               Error);

  is_full = false;
  log.finish_open_calls([&](std::string_view event, Json fields) {
    fields["event"] = event;
    log.add(fields);
  });
  ASSERT_EQ(records.size(), 1U);
  records[0].erase("error");
  EXPECT_EQ(records[0], Json({{"tool", "search"}, {"success", false}, {"error_type", "Unfinished"}}));
}

TEST(SquidLog, BecomesARecord) {
  const auto parse = [](const char* line) {
    return parse_squid_line(line, {{"10.0.0.4", "workload"}}).value_or(Json());
  };
  EXPECT_EQ(
      parse("1700000001.250 1250 10.0.0.4 CONNECT a.com 443 200 10 20 allowed_domain -"),
      Json::parse(
          R"({"timestamp_utc": "2023-11-14T22:13:20.000Z", "client": "workload", "method": "CONNECT", "host": "a.com",
              "port": 443, "allowed": true, "reason": "allowed_domain", "status": 200, "bytes_sent": 10, "bytes_received": 20,
              "duration_ms": 1250})"));
  const Json unread = parse("1700000001.250 0 10.0.0.9 - a%20b - 400 5 9 - ERR_INVALID_REQ");
  EXPECT_EQ(unread["allowed"], false);
  EXPECT_EQ(unread["client"], "10.0.0.9");
  EXPECT_EQ(unread["host"], "a b");
  EXPECT_TRUE(parse("Squid says something else").is_null());
}

TEST(Masking, FindsASecretInEachFormAndLeavesItsWordsAlone) {
  const Redactor redactor(
      {"read this document", "123456789", "-----BEGIN\nAAAABBBBCCCCDDDDEEEEFFFF\nGG\n-----END"});
  Json event{{"arguments",
              {123456789, "read+this+document", "a document",
               "-----BEGIN\r\nAAAABBBBCCCCDDDDEEEEFFFF\r\nGG\r\n-----END"}},
             {"result_preview", "cut at AAAABBBBCC"}};
  mask_event(event, redactor);
  EXPECT_EQ(event, (Json{{"arguments", {"[REDACTED]", "[REDACTED]", "a document", "[REDACTED]"}},
                         {"result_preview", "cut at [REDACTED]"}}));
}

TEST(RunRecord, RecoveryRebuildsTheViewsFromAJournalWithATornLastLine) {
  const TemporaryDirectory base;
  const SigningKey key = SigningKey::generate();
  const fs::path directory = create_run_directory(base.path());
  {
    RunRecord record(directory, {{"mcp_sidecar_container_name", "x"}}, key);
    record.journal().append(kMcpCall.intent, {{"call", "1"}, {"type", "tool"}, {"tool", "done"}});
    record.journal().append(kMcpCall.intent, {{"call", "2"}, {"type", "tool"}, {"tool", "open"}});
    record.journal().append(kMcpCall.result, {{"call", "1"}, {"success", true}});
  }
  std::ofstream(directory / "events.jsonl", std::ios::app) << R"({"event":"mcp_res)";
  EXPECT_TRUE(RunRecord::recover(directory, key));
  EXPECT_FALSE(RunRecord::recover(directory, key));

  Strings calls;
  read_lines(directory / "mcp-sidecar-tool-calls.jsonl", [&](const Json& call) {
    calls.push_back(text_member(call, "tool") + " " + call["success"].dump());
  });
  EXPECT_THAT(calls, ElementsAre("done true", "open false"));
  Json last;
  read_lines(directory / "events.jsonl", [&](const Json& event) { last = event; });
  EXPECT_EQ(last["seq"], 5);
  EXPECT_EQ(last["outcome"], "interrupted");
}

}  // namespace
}  // namespace mcpsidecar::record
