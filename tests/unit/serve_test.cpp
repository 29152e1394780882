#include <fmt/format.h>

#include "mcpsidecar/http/multipart.hpp"
#include "mcpsidecar/serve/config.hpp"
#include "mcpsidecar/serve/documents.hpp"
#include "mcpsidecar/session/output.hpp"
#include "support.hpp"

namespace mcpsidecar::serve {
namespace {

Config config_of(const std::string& text, const Environment& variables = {}) {
  const TemporaryDirectory folder;
  write_file(folder.path() / "serve.yaml", text);
  return load_config(folder.path() / "serve.yaml", variables);
}

void expect_the_sample(const Config& config) {
  EXPECT_EQ(config.port, 9000);
  EXPECT_EQ(config.tokens.at(0).secret, "0123#a");
  EXPECT_THAT(config.sessions.images, ElementsAre("python:3.11", "node:20"));
  EXPECT_EQ(config.sessions.limits.cpus, 0.5);
  EXPECT_EQ(config.sessions.limits.memory, 256 * kMiB);
  EXPECT_EQ(config.sessions.limits.timeout, std::chrono::seconds(30));
  EXPECT_TRUE(config.sessions.limits.network);
}

TEST(ServeConfig, EachFormGivesTheSameSettings) {
  expect_the_sample(
      config_of("\xef\xbb\xbfserver:\r\n  port: 9000\r\nauth:\r\n  token: 0123#a\r\nsandbox:\r\n  "
                "imageAllowlist:\r\n    - python:3.11\r\n    - node:20\r\n"
                "  maxCpu: 0.5\r\n  maxMemory: 256m  # each\r\n  timeoutSeconds: 30\r\n  disableNetwork: "
                "false\r\nlogging:\r\n  level: info\r\n"));
  expect_the_sample(config_of(
      "{\n\t\"server\": {\"port\": 9000}, \"auth\": {\"token\": \"0123#a\"},\n\t\"sandbox\": {"
      R"("imageAllowlist": ["python:3.11", "node:20"], "maxCpu": 0.5, "maxMemory": "256m", "timeoutSeconds": 30, "disableNetwork": false}})"));
  expect_the_sample(
      config_of("server: {port: 1}",
                parse_dotenv("\xef\xbb\xbfMCP_PORT=9000 # port\r\n# A comment\r\nexport MCP_AUTH_TOKEN = "
                             "\"0123#a\" # mine\r\nSANDBOX_IMAGE_ALLOWLIST=python:3.11, node:20  # two\r\n"
                             "MAX_CONTAINER_CPU=0.5\t# cores\r\nMAX_CONTAINER_MEMORY=256m   # memory "
                             "limit\r\nCONTAINER_TIMEOUT_SECONDS='30'\r\nDISABLE_NETWORK=False\r\n"
                             "POOL_SIZE=   # unset\r\nOTHERS=ignored",
                             ".env", variable_names())));
}

TEST(ServeConfig, EachMistakeIsNamed) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"sandbox: {maxMemroy: 1g}", "did you mean \"sandbox.maxMemory\""},
      {"sandbox: {maxMemory: 512}", "a bare number is bytes"},
      {"sandbox: {disableNetwork: maybe}", "true or false"},
      {"server: {port: 1}\nserver: {port: 2}", ":2: \"server\" is there twice"},
      {"server:\n\tport: 1", "spaces, not tabs"},
      {"a: &a [*a]", "nested too deeply"},
      {"MCP_PORT=1", "--env-file"},
      {"sandbox: {imageAllowlist: ['--privileged']}", "not an image name"},
      {"sandbox: {allowedDomains: [\"a.test\\nhttp_access allow all\"]}", "sandbox.allowedDomains"},
      {"sandbox: {templates: {a: {apt: ['git; reboot']}}}", "not a Debian package"},
      {"auth: {tokens: [{name: a, token: x}, {name: b, token: x}]}", "share a name or a value"},
      {"auth: {tokens: [{name: a}]}", "is empty"},
      {"auth: {tokens: [{name: a, token: x, images: [pyhton]}]}", "did you mean \"python\""},
      {"auth: {token: '${SECRET}'}", "nothing is expanded"},
      {"sandbox: {imageAllowlist: []}", "allow-list of images is empty"},
      {"sandbox: {disableNetwork: false, allowedDomains: []}", "its allow-list is empty"},
      {"server: {port: 1}\n---\nauth: {token: x}", "more follows the first document"},
      {"{\"server\": {}},", "more follows the first document"},
      {"server: {drainSeconds: -1}", "seconds from 0"},
      {"sandbox: {timeoutSeconds: 60, maxTimeoutSeconds: 30}", "timeoutSeconds is above maxTimeoutSeconds"},
      {"sandbox: {templates: {a: {workdir: testbed}}}", "not the absolute path"},
      {"sandbox: {templates: {a: {writable: [\"/a\\nRUN b\"]}}}", "not the absolute path"},
      {"sandbox: {templates: {a: {writable: [/a/../etc]}}}", "not the absolute path"},
      {"sandbox: {templates: {a: {writable: [/etc/ssl]}}}", "can't be made writable"},
      {"sandbox: {templates: {a: {writable: [/home]}}}", "holds /home/user"},
      {"auth: {tokens: [{name: a, token: x, allowedDomains: [a.test]}]}",
       "the token a: it has an allow-list, but"},
      {"auth: {tokens: [{name: a, token: x, maxMemory: 5}]}", "the token a: maxMemory"},
      {"server: {portsUrl: 'http://127.0.0.1'}", "a host name"},
      {"server: {tlsKey: key.pem}", "both a certificate and a key"},
  };
  for (const auto& each : cases)
    EXPECT_THAT(failure_of([&] { config_of(each.first); }), HasSubstr(each.second)) << each.first;
}

TEST(ServeConfig, AnEnvFileMeansWhatItSeemsToOrIsRefused) {
  const auto read = [](const char* text) {
    return config_of("", parse_dotenv(text, ".env", variable_names()));
  };
  EXPECT_TRUE(read("MCP_AUTH_TOKEN=   #required\n# MCP_PORT: 1\nMCP_HOST\nOTHERS: x").tokens.empty());
  EXPECT_EQ(read("MCP_AUTH_TOKEN='#a'#mine").tokens.at(0).secret, "#a");
  EXPECT_EQ(read("MCP_DRAIN_SECONDS=0").drain.count(), 0);
  const std::vector<std::pair<const char*, std::string>> cases{
      {"MCP_AUTH_TOKEN=${SECRET}", "nothing is expanded"},
      {"MCP_AUTH_TOKEN: secret", "is not MCP_AUTH_TOKEN=VALUE"},
      {"MCP_AUTH_TOKEN: c2VjcmV0cw==", "is not MCP_AUTH_TOKEN=VALUE"},
      {R"(SANDBOX_IMAGE_ALLOWLIST="python","cpp")",
       "SANDBOX_IMAGE_ALLOWLIST: more follows the closing quote"},
  };
  for (const auto& each : cases)
    EXPECT_THAT(failure_of([&] { read(each.first); }), HasSubstr(each.second)) << each.first;
}

TEST(ServeConfig, AnEmptyAllowListLeavesOnlyTheOperatorsTemplates) {
  EXPECT_THAT(
      config_of("---\nsandbox: {imageAllowlist: [], templates: {mine: {base: a}}}\n...\n").sessions.images,
      ElementsAre("mine"));
}

TEST(ServeConfig, ATimeThatIsStatedAloneIsAlsoTheLimit) {
  using std::chrono::seconds;
  const Config config = config_of(
      "sandbox: {timeoutSeconds: 30, maxLifetimeSeconds: 100}\n"
      "auth: {tokens: [{name: a, token: x, maxTimeoutSeconds: 10}, {name: b, token: y, timeoutSeconds: "
      "90}]}");
  const auto times = [](const policy::SessionLimits& limits) {
    return std::vector{limits.timeout, limits.max_timeout, limits.lifetime};
  };
  EXPECT_THAT(times(config.sessions.limits), ElementsAre(seconds(30), seconds(30), seconds(100)));
  EXPECT_THAT(times(config.tokens.at(0).owner.rules.limits),
              ElementsAre(seconds(10), seconds(10), seconds(100)));
  EXPECT_THAT(times(config.tokens.at(1).owner.rules.limits),
              ElementsAre(seconds(90), seconds(90), seconds(100)));
}

TEST(SessionEgress, ANarrowerListNeedsAnEntryThatCoversEachOfItsOwn) {
  using spec::AddressRule;
  using spec::HostRule;
  const policy::SessionEgress most{{HostRule::parse(".a.test"), HostRule::parse("b.test:22")},
                                   {AddressRule::parse("192.0.2.0/25")}};
  for (const char* covered : {"a.test", ".x.a.test", "x.a.test:443", "b.test:22"})
    EXPECT_FALSE(policy::SessionEgress{{HostRule::parse(covered)}}.first_beyond(most)) << covered;
  // A port that is named takes tunnels, which the default port 80 doesn't.
  for (const char* beyond : {"xa.test", "a.test:80", "a.test:22", "b.test", ".b.test:22"})
    EXPECT_EQ(policy::SessionEgress{{HostRule::parse(beyond)}}.first_beyond(most), beyond);
  for (const auto& [entry, is_beyond] :
       {std::pair("192.0.2.7:443", false), {"192.0.2.0/24", true}, {"192.0.2.7:22", true}})
    EXPECT_EQ(policy::SessionEgress{.allowed_addresses = {AddressRule::parse(entry)}}
                  .first_beyond(most)
                  .has_value(),
              is_beyond)
        << entry;
}

TEST(Multipart, PartsComeWholeHoweverTheBodyIsCutUp) {
  const std::string content = "a\r\n--edg\r\n\r\n--";
  const std::string body =
      "--edge\r\nContent-Disposition: form-data; name=\"filename=x;\"; filename=\"a; \\\"b\"\r\n\r\n" +
      content + "\r\n--edge\r\ncontent-disposition: form-data; name=field\r\n\r\n\r\n--edge--\r\n";
  const auto parts_of = [](const Strings& pieces) {
    size_t next = 0;
    http::MultipartReader reader("multipart/form-data; boundary=\"edge\"",
                                 [&] { return next < pieces.size() ? pieces[next++] : std::string_view(); });
    Strings parts;
    while (const auto name = reader.next_part()) {
      parts.push_back(*name + "=");
      reader.read([&](std::string_view bytes) { parts.back() += bytes; });
    }
    return parts;
  };
  for_all([&] {
    Strings pieces;
    feed_in_pieces(body, [&](std::string_view piece) {
      if (!piece.empty()) pieces.emplace_back(piece);
    });
    RC_ASSERT(parts_of(pieces) == (Strings{"a; \"b=" + content, "="}));
  });
  for (size_t size = 1; size < body.size() - 2; ++size)
    EXPECT_THAT(failure_of([&] { parts_of({body.substr(0, size)}); }), HasSubstr("cut short")) << size;
}

TEST(SessionOutput, WhatIsCutKeepsItsStartAndItsEnd) {
  std::string text;
  for (int i = 0; i < 500; ++i) text += fmt::format("{}\u20ac", i);
  for_all([&] {
    session::Capture capture(*rc::gen::inRange<Bytes>(256, text.size()));
    feed_in_pieces(text, [&](std::string_view piece) { capture.add(link::Channel::kStdout, piece); });
    Json result;
    capture.describe(result);
    const std::string kept = result["stdout"];
    const auto lines = split(kept, '\n');
    RC_ASSERT(!result.contains("stdout_base64") && text.starts_with(lines.at(0)) &&
              text.ends_with(lines.at(2)));
    RC_ASSERT(lines[1] ==
              fmt::format("[{} bytes left out]", text.size() - lines[0].size() - lines[2].size()));
  });
}

TEST(SessionOutput, NoCharacterIsSplitBetweenMessages) {
  const std::string text =
      "a\u00e9\u20ac\U0001F600\u00e9\U0001F600\u20acz\u20ac\u20ac\U0001F600\U0001F600\u00e9\u00e9\u20ac"
      "\U0001F600\u00e9";
  for_all([&] {
    std::string held;
    std::string passed;
    feed_in_pieces(text, [&](std::string_view piece) {
      std::string bytes = held.append(piece);
      held = session::take_unfinished(bytes);
      Json message;
      session::set_bytes(message, "text", bytes);
      RC_ASSERT(!message.contains("text_base64"));
      passed += bytes;
    });
    RC_ASSERT(passed == text);
  });
}

}  // namespace
}  // namespace mcpsidecar::serve
