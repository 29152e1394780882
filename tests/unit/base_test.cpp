#include <fcntl.h>
#include <fmt/format.h>

#include <csignal>
#include <future>

#include "mcpsidecar/base/cidr.hpp"
#include "mcpsidecar/base/files.hpp"
#include "mcpsidecar/base/json.hpp"
#include "mcpsidecar/base/memory_budget.hpp"
#include "mcpsidecar/base/process.hpp"
#include "mcpsidecar/base/self.hpp"
#include "mcpsidecar/base/units.hpp"
#include "mcpsidecar/base/url.hpp"
#include "mcpsidecar/crypto/hash.hpp"
#include "support.hpp"

namespace mcpsidecar {
namespace {

using namespace std::chrono_literals;

TEST(ReadSome, TellsAnErrorFromTheEndOfAFile) {
  EXPECT_EQ(read_some(open_file("/dev/null", O_RDONLY).get()), "");
  EXPECT_THROW(read_some(open_file("/", O_RDONLY).get()), Error);
}

TEST(MemoryBudget, MakesALargeRequestWaitAndLetsASmallOnePass) {
  MemoryBudget budget(kMiB);
  std::stop_source client;
  client.request_stop();
  MemoryBudget::Reservation first(budget, kMiB);
  EXPECT_NO_THROW(MemoryBudget::Reservation(budget, kKiB, client.get_token()));
  EXPECT_THROW(MemoryBudget::Reservation(budget, kMiB / 2, client.get_token()), Error);
  first.shrink_to(kMiB / 2);
  EXPECT_NO_THROW(MemoryBudget::Reservation(budget, kMiB / 2, client.get_token()));
}

TEST(Units, ReadsSizesAndTimesAsPeopleWriteThem) {
  for (const char* text : {"512m", "512M", "512 MB", " 512MiB ", "0.5g"})
    EXPECT_EQ(parse_size(text), 512 * kMiB) << text;
  for (const char* text : {"512", "m", "-1m", "1,5g", "1e3m", "1m2k", "nanm", "99999999t"})
    EXPECT_FALSE(parse_size(text)) << text;
  for (const char* text : {"90s", "1m30s", "1.5 minutes", "90000ms"})
    EXPECT_EQ(parse_duration(text), 90s) << text;
  for (const char* text : {"", "90", "1:30", "soon"}) EXPECT_FALSE(parse_duration(text)) << text;
}

TEST(Text, EscapesWhatATerminalWouldObey) {
  EXPECT_EQ(printable("a\x1b[2J\xc2\x9b\né"), "a\\x1b[2J\\x9b\\x0aé");
  // In Latin-1, the first byte of a C1 control is a letter.
  EXPECT_EQ(printable("\xc2ge\xc2\n\xc2", true), "\xc2ge\xc2\n\xc2");
  EXPECT_EQ(text_prefix("größe", 3), "grö");
}

TEST(Text, LinesDoNotDependOnHowBytesArrive) {
  for_all([](const std::vector<std::uint8_t>& lengths) {
    std::string text;
    std::vector<std::pair<size_t, bool>> expected;
    std::vector<std::pair<size_t, bool>> seen;
    for (const size_t length : lengths) {
      text += std::string(length, 'x') + "\n";
      expected.emplace_back(std::min<size_t>(length, 100), length <= 100);
    }
    LineSplitter lines(100,
                       [&](std::string_view line, bool whole) { seen.emplace_back(line.size(), whole); });
    feed_in_pieces(text, [&](std::string_view piece) { lines.feed(piece); });
    RC_ASSERT(seen == expected);
  });
}

TEST(Hash, MatchesKnownValuesAndRoundTrips) {
  EXPECT_EQ(sha256_hex("abc"), "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
  EXPECT_FALSE(base64_decode("not base64"));
  for_all([](const std::string& bytes) { RC_ASSERT(base64_decode(base64_encode(bytes)).value() == bytes); });
}

TEST(Json, RefusesNestingPastTheLimitAndIgnoresBracketsInStrings) {
  const auto nested = [](size_t depth) { return std::string(depth, '[') + std::string(depth, ']'); };
  EXPECT_TRUE(parse_json(nested(kMaxJsonDepth)));
  EXPECT_FALSE(parse_json(nested(kMaxJsonDepth + 1)));
  EXPECT_TRUE(parse_json("\"\\\"" + std::string(500, '[') + "\""));
}

// Lock files and recordings hold hashes of what nlohmann's own parser read.
void expect_as_nlohmann(const std::string& text) {
  const Json expected = Json::parse(text, nullptr, false);
  const auto value = parse_json(text);
  ASSERT_EQ(value.has_value(), !expected.is_discarded()) << text;
  if (!value) return;
  EXPECT_EQ(value->type(), expected.type()) << text;
  EXPECT_EQ(to_text(*value), expected.dump()) << text;
}

TEST(Json, ReadsAsNlohmannDoes) {
  const Strings numbers{"0",
                        "-0",
                        "-7",
                        "01",
                        "1.",
                        "-.5",
                        "0.1",
                        "1e+20",
                        "1E-400",
                        "1e400",
                        "NaN",
                        "+1",
                        "18446744073709551615",
                        "18446744073709551616",
                        "-9223372036854775808",
                        "-9223372036854775809",
                        "1.7976931348623157e308",
                        "2.2250738585072011e-308"};
  const Strings characters{"a",          "/",
                           "\\/",        "\\n",
                           "\n",         "\\\"",
                           "\\\\",       "\\x",
                           "\\u0000",    "\\u001F",
                           "\x7f",       "\\u12",
                           "\\ud83d",    "\\ude00",
                           "\u00e9",     "\ud7ff",
                           "\U0001f600", "\xed\xa0\x80",
                           "\xc0\x80",   "\xff",
                           "\x80",       "\xf4\x90\x80\x80",
                           "\xf0\x9f"};
  for (const std::string& number : numbers) expect_as_nlohmann(number);
  for (const std::string& first : characters) {
    for (const std::string& second : characters) {
      expect_as_nlohmann(fmt::format(R"("{}{}")", first, second));
      expect_as_nlohmann(fmt::format(R"({{"{}{}":1}})", first, second));
    }
  }
  for (const char* text : {"", " ", "[1,]", "{\"a\":1,}", "[1 2]", "{}{}", "[] // no", "\"\xf0",
                           "\xef\xbb\xbf{}", R"({"b":[[],{},null,true,[false]],"a":{"c":1},"a":[2]} )"})
    expect_as_nlohmann(text);
}

TEST(Json, RefusesTextAfterANul) { EXPECT_FALSE(parse_json(std::string("{}\0{}", 5))); }

TEST(Json, ScanningSeesOnlyTheEndOfAnyString) {
  for_all([] {
    const auto content = *rc::gen::container<std::string>(rc::gen::elementOf(std::string(R"(\"[{:,a)")));
    const std::string text = "[" + to_text(content) + ",1]";
    std::string seen;
    const auto note = [&](size_t at, int /*depth*/) { seen += text[at]; };
    scan_structure(text, note);
    RC_ASSERT(seen == R"([",1])");
    seen.clear();
    scan_structure(std::string_view(text).substr(0, text.size() - 4), note);
    RC_ASSERT(seen == "[");
  });
}

TEST(Cidr, NormalisesAndRefuses) {
  EXPECT_EQ(Cidr::of("10.1.2.3/8").text(), "10.0.0.0/8");
  EXPECT_EQ(Cidr::of("10.255.2.3/11").text(), "10.224.0.0/11");
  EXPECT_EQ(Cidr::of("::ffff:127.0.0.1").text(), "127.0.0.1");
  EXPECT_FALSE(Cidr::of("::/0").contains(Cidr::of("10.0.0.1")));
  for (const char* text : {"10.0.0.1/33", "10.0.0.1/", "10.1", "010.0.0.1", "fe80::1%eth0"})
    EXPECT_FALSE(Cidr::parse(text)) << text;
}

TEST(Cidr, WithoutKeepsExactlyTheRest) {
  for_all([](std::uint8_t first, std::uint8_t second, std::uint8_t probe) {
    const Cidr range = Cidr::ipv4(first, *rc::gen::inRange(24U, 33U));
    const Cidr hole = Cidr::ipv4(second, *rc::gen::inRange(24U, 33U));
    const Cidr address = Cidr::ipv4(probe);
    const auto holders =
        std::ranges::count_if(range.without(hole), [&](const Cidr& part) { return part.contains(address); });
    RC_ASSERT(holders == (range.contains(address) && !hole.contains(address) ? 1 : 0));
  });
}

TEST(Url, SplitsAndKeepsCredentialsOutOfTheOrigin) {
  const Url url = Url::parse("HTTPS://me:p@ss@Example.com:8443?q=1#part").value();
  EXPECT_EQ(url.origin(), "https://example.com:8443");
  EXPECT_EQ(url.target, "/?q=1");
  EXPECT_EQ(Url::parse("http://[::1]/x")->origin(), "http://[::1]");
  for (const char* text : {"ftp://x", "http://", "http://x:0", "http://x/\r\nA: b"})
    EXPECT_FALSE(Url::parse(text)) << text;
}

TEST(Files, OpenBeneathFollowsNoLink) {
  const TemporaryDirectory folder;
  write_files(folder.path(), {{"root/real/file", ""}, {"outside", ""}});
  fs::create_symlink("real", folder.path() / "root/link");
  fs::create_symlink("real/file", folder.path() / "root/last");
  const Fd root = open_file(folder.path() / "root", O_PATH);
  EXPECT_TRUE(open_beneath(root.get(), "real/file", O_RDONLY));
  for (const char* path : {"link/file", "last", "../outside", "/etc/passwd"})
    EXPECT_FALSE(open_beneath(root.get(), path, O_RDONLY)) << path;
}

TEST(Process, GetsItsArgumentsAsTheyAreAndADefaultSigpipe) {
  const auto result =
      run_command({{"sh", "-c", R"(printf '<%s>' "$@" "$ADDED"; kill -PIPE $$)", "sh", "a b", "\"q\"", ""},
                   {{"ADDED", "x:y"}}});
  EXPECT_EQ(result.output, "<a b><\"q\"><><x:y>");
  EXPECT_EQ(result.code, 128 + SIGPIPE);
}

TEST(Process, InheritsNoPipeOfAnother) {
  Process first({"cat"});
  const Process second({"sleep", "600"});
  first.input.reset();
  EXPECT_EQ(first.wait_until(Clock::now() + 60s), 0);
}

TEST(Process, IsKilledAtItsTimeLimit) {
  EXPECT_THAT(failure_of([] { run_command({.argv = {"sleep", "600"}, .timeout = 20ms}); }),
              HasSubstr("no answer within 20 ms"));
}

}  // namespace
}  // namespace mcpsidecar
