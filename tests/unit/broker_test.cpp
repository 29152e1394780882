#include <future>

#include "mcpsidecar/base/pattern.hpp"
#include "mcpsidecar/base/redactor.hpp"
#include "mcpsidecar/sidecar/budget.hpp"
#include "mcpsidecar/sidecar/forwarding.hpp"
#include "mcpsidecar/sidecar/inference.hpp"
#include "mcpsidecar/sidecar/meter.hpp"
#include "mcpsidecar/sidecar/rules.hpp"
#include "support.hpp"

namespace mcpsidecar::sidecar {
namespace {

std::string verdict(const std::string& members, const spec::ModelRules& rules = {}) {
  const std::string body = R"({"model": "m", )" + members + "}";
  try {
    Inference(body).check(rules);
  } catch (const Refusal& refusal) {
    return refusal.type;
  }
  return "allowed";
}

TEST(Inference, RefusesTheProvidersToolsWhereverTheyStand) {
  for (
      const char* members :
      {R"("tools": [{"type": "mcp"}])", R"("tools": [{"type": "web_fetch_20250910", "name": "web_fetch"}])",
       R"("tools": [{"type": "invented_next_year"}])", R"("tools": [{"type": ["mcp"], "name": "x"}])",
       R"("tools": [{"google_search": {}}])",
       R"("tools": [{"type": "shell", "environment": {"type": "container_auto"}}])",
       R"("tools": [{"type": "namespace", "tools": [{"type": "mcp"}]}])",
       R"("input": [{"type": "additional_tools", "tools": [{"type": "mcp"}]}])",
       R"("input": [{"type": "configuration_update", "tools": {"add": [{"type": "mcp"}]}}])",
       R"("messages": [{"content": [{"type": "tool_addition", "tool": {"definition": {"type": "mcp_toolset"}}}]}])",
       R"("mcp_servers": [{"type": "url", "url": "https://x.test"}])", R"("web_search_options": {})",
       R"("prompt": {"id": "p"})", R"("models": ["a/b:online"])"}) {
    EXPECT_EQ(verdict(members), "ProviderToolNotAllowed") << members;
    EXPECT_EQ(verdict(members, {.provider_tools = {"*"}}), "allowed") << members;
  }
}

TEST(Inference, TellsTheClientsToolsAndHarmlessPluginsFromTheProviders) {
  EXPECT_EQ(verdict(R"("tools": [{"type": "browser_toolset_20260801"}])"), "allowed");
  EXPECT_EQ(verdict(R"("plugins": [{"id": "response-healing"}, {"id": "web", "enabled": false}])"),
            "allowed");
  for (const char* plugins : {R"([{"id": "web"}])", R"([{"id": "fusion"}])",
                              R"([{"id": "moderation", "ID": "web"}])", R"("web")"}) {
    EXPECT_EQ(verdict(std::string(R"("plugins": )") + plugins), "ProviderToolNotAllowed") << plugins;
    EXPECT_EQ(verdict(std::string(R"("plugins": )") + plugins, {.provider_tools = {"web_search"}}), "allowed")
        << plugins;
  }
  EXPECT_EQ(verdict(R"("plugins": [{"id": "fusion"}])", {.provider_tools = {"fusion"}}), "allowed");
}

TEST(Inference, RefusesUrlInputsOfEachApi) {
  for (
      const char* part :
      {R"({"type": "input_image", "image_url": "https://x.test"})",
       R"({"type": "input_file", "file_url": "file:///x"})",
       R"({"type": "image_url", "image_url": {"url": " https://x.test"}})",
       R"({"file": {"file_data": "https://x.test"}})",
       R"({"type": "tool_result", "content": [{"type": "document", "source": {"type": "url", "url": "https://x.test"}}]})",
       R"({"type": "web_search_call", "image_url": "https://x.test"})"}) {
    const std::string members = R"("messages": [{"content": [)" + std::string(part) + "]}]";
    EXPECT_EQ(verdict(members), "UrlInputNotAllowed") << part;
    EXPECT_EQ(verdict(members, {.url_inputs = true}), "allowed") << part;
  }
}

TEST(Inference, LetsTheCallersOwnDataMentionAnything) {
  for (
      const char* members :
      {R"("input": "see https://x.test: {\"a\": 1}", "mcp_servers": [], "metadata": {"page_url": "https://x.test"})",
       R"("tools": [{"name": "f", "input_schema": {"properties": {"image_url": {"type": "mcp"}}}}, {"type": "bash_20250124"}])",
       R"("tools": [{"type": "function", "function": {"name": "f", "parameters": {"tools": [{"type": "mcp"}]}}}])",
       R"("messages": [{"content": [{"type": "tool_use", "input": {"file_url": "https://x.test", "URL": 1}}]}])",
       R"("messages": [{"content": [{"type": "image_url", "image_url": {"url": "data:image/png;base64,AA=="}}]}])",
       R"("input": [{"type": "web_search_call", "action": {"sources": [{"type": "url", "url": "https://x.test"}]}}])"}) {
    EXPECT_EQ(verdict(members), "allowed") << members;
  }
}

TEST(Inference, RefusesWhatAnotherParserCouldReadOtherwise) {
  for (const char* members :
       {R"("model": "other")", R"("\u006dodel": "other")", R"("MODEL": "other")", R"("tool\u017f": [])",
        R"("tools": [{"type": "mcp", "type": "function"}])", R"("a": 1} {"b": 2)"}) {
    EXPECT_EQ(verdict(members), "Uncheckable") << members;
  }
  EXPECT_EQ(verdict(R"("type": "tool_use", "input": [{"image_url": "https://x.test"}])"),
            "UrlInputNotAllowed");
  EXPECT_EQ(verdict(R"("fallbacks": [{"model": "other"}])", {.allowed_models = {"m"}}), "ModelNotAllowed");
}

TEST(Inference, AsksForUsageAndKeepsTheRestAsItWas) {
  EXPECT_EQ(
      Inference(R"({"z": {"b": 1.50, "a": "},"}, "stream_options" : {"x": 1}, "a":[]})").asking_for_usage(),
      R"({"stream_options":{"include_usage":true,"x":1},"z": {"b": 1.50, "a": "},"}, "a":[]})");
  EXPECT_EQ(Inference(R"({"stream_options": {"include_usage": true}})").asking_for_usage(), std::nullopt);
}

TEST(Meter, ReadsRunningTotalsHoweverTheStreamIsCut) {
  const std::string stream =
      "event: message_start\r\ndata: "
      "{\"message\":{\"usage\":{\"input_tokens\":3,\"cache_read_input_tokens\":40,\"output_tokens\":1}}}"
      "\r\n\r\n"
      "data:{\"usage\":{\"input_tokens\":null,\"output_tokens\":9}}\n\ndata: {\"type\":\"message_stop\"}\n\n";
  for_all([&] {
    Meter meter(false);
    std::string passed;
    feed_in_pieces(stream, [&](std::string_view piece) { passed += meter.read_events(piece); });
    RC_ASSERT(passed == stream && meter.ended() && meter.usage()->input == 43U &&
              meter.usage()->total == 52U);
  });
}

TEST(Meter, AStreamThatFailsHasNoFinalFigure) {
  Meter meter(false);
  meter.read_events(
      "data: {\"message\":{\"usage\":{\"output_tokens\":1}}}\n\ndata: "
      "{\"type\":\"error\",\"error\":{\"type\":\"overloaded\"}}\n\n");
  EXPECT_FALSE(meter.is_final());
  EXPECT_THAT(meter.error(), HasSubstr("overloaded"));
}

TEST(Meter, BelievesNoZeroOrNegativeFigure) {
  for (const char* body : {R"({"usage": {"total_tokens": 0}})", R"({"usage": {"total_tokens": -5}})",
                           R"({"usage": "free"})", "<html>"}) {
    Meter meter(false);
    meter.read_whole(body);
    EXPECT_FALSE(meter.usage()) << body;
  }
}

TEST(Budget, ACallThatDoesNotFitWaitsForThoseUnderWay) {
  Budget budget("[model]", 3, 100);
  Budget::Hold first(budget, 100, {});
  auto second = std::async(std::launch::async, [&] { Budget::Hold(budget, 10, {}).settle(60); });
  EXPECT_EQ(second.wait_for(Milliseconds(20)), std::future_status::timeout);
  first.settle(40);
  second.get();
  EXPECT_THAT(failure_of([&] { Budget::Hold(budget, 1, {}).settle(0); }), HasSubstr("100 tokens is spent"));
}

TEST(Forwarding, TheKeyGoesInTheHeaderThatTheClientChose) {
  const std::vector<spec::Api> apis{{.name = "anthropic",
                                     .service = spec::Service::kModel,
                                     .dialect = spec::Dialect::kAnthropic,
                                     .remote = {"https://x.test/base?v=1"},
                                     .key_variable = "KEY"}};
  const auto sent = [&](const char* header) {
    const http::Request request{"POST", "/model/anthropic/v1/messages?beta=true", {{header, "own"}}};
    return upstream_request(mounted_target(apis, request).value(), request, {{"KEY", "real"}});
  };
  EXPECT_EQ(sent("x-api-key").target, "/base/v1/messages?v=1&beta=true");
  EXPECT_EQ(sent("x-api-key").headers,
            (http::Headers{{"accept-encoding", "identity"}, {"x-api-key", "real"}}));
  EXPECT_EQ(sent("authorization").headers,
            (http::Headers{{"accept-encoding", "identity"}, {"authorization", "Bearer real"}}));
}

TEST(Forwarding, NoSpellingOfAPathLeavesItsPattern) {
  const spec::Api api{.routes = {{"GET", "/open/*"}}};
  for (const char* path : {"/open/a", "/open/a/b..c", "/open/a%2Fb", "/open/"})
    EXPECT_NE(find_route(api, "GET", path), nullptr) << path;
  for (const char* path :
       {"/open", "/opened/a", "/open/../x", "/open/%2E%2e/x", "/open/%252e%252e%252fx", "/open/..;/x",
        "/open/..\\x", "/open//x", "/open/.%09./x", "/open/a%00", "/open/a#/x"}) {
    EXPECT_EQ(find_route(api, "GET", path), nullptr) << path;
  }
}

TEST(Redactor, MasksASecretHoweverTheStreamIsCut) {
  const Redactor redactor({"Bearer se/cret\"0123", "short", "+\u00e4\\n%41\U0001F600\nz"});
  const std::string text =
      R"(se/cret"0123 se\/cret\\\"0123 %73e%2Fcret%220123 short 5% \u002B\u00e4\\n%41\\ud83d\\ude00\nz %2b%C3%A4%5Cn%2541%F0%9F%98%80%0Az se/cret\)";
  for_all([&] {
    std::string held;
    std::string passed;
    feed_in_pieces(text, [&](std::string_view piece) { passed += redactor.piece(piece, held); });
    RC_ASSERT(passed + redactor.text(held) ==
              R"([REDACTED] [REDACTED] [REDACTED] short 5% [REDACTED] [REDACTED] se/cret\)");
  });
}

TEST(Pattern, OnlyAFinalOrDoubleStarCrossesASlash) {
  EXPECT_TRUE(pattern_matches("/a/*/c", "/a/b/c"));
  EXPECT_FALSE(pattern_matches("/a/*/c", "/a/b/b/c"));
  EXPECT_TRUE(pattern_matches("/a/**/c", "/a/b/b/c"));
  EXPECT_TRUE(pattern_matches("/a/*", "/a/b/b/c"));
  EXPECT_FALSE(pattern_matches("*a*a*a*a*a*a*a*b", std::string(8000, 'a')));
}

}  // namespace
}  // namespace mcpsidecar::sidecar
