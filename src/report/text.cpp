#include "mcpsidecar/report/text.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <nlohmann/json.hpp>

#include "mcpsidecar/base/text.hpp"
#include "mcpsidecar/base/units.hpp"

namespace mcpsidecar::report {
namespace {

constexpr size_t kMostLines = 20;

struct Row {
  std::string label;
  Strings lines;
  // How many there are, if `lines` has only some.
  size_t count = 0;
};

std::string one_line(std::string_view text, size_t length = 300) {
  const std::string_view start = text_prefix(text, length);
  // By way of JSON, bytes that aren't UTF-8 become U+FFFD. Some terminals take them for controls.
  return printable(Json::parse(to_text(start)).get<std::string>()) +
         (start.size() < text.size() ? "..." : "");
}

template <typename Describe>
Row row_of(std::string label, const Json& entries, Describe describe, size_t count = 0) {
  Row row{std::move(label), {}, count};
  for (const auto& [key, entry] : entries.items()) row.lines.push_back(describe(key, entry));
  return row;
}

// The last calls, each with the last line of its result, which is where a test runner has its totals.
Row actions_row(const Json& digest) {
  const Json& actions = digest["actions"];
  if (actions.empty()) return {};
  const size_t shown = std::min(actions.size(), kMostLines - 1);
  Row row{
      "actions",
      {fmt::format(
          "as the agent told its model{}",
          shown < actions.size() ? fmt::format("; the last {}, and `runs report` has more", shown) : "")}};
  for (size_t i = actions.size() - shown; i < actions.size(); ++i) {
    const Json& action = actions[i];
    const std::string last = last_lines(trim(text_member(action, "result")), 1);
    row.lines.push_back(fmt::format(
        "{:<9} {}: {}{}", text_member(action, "outcome"), one_line(text_member(action, "tool"), 60),
        one_line(text_member(action, "subject"), 100), last.empty() ? "" : "  -> " + one_line(last, 100)));
  }
  return row;
}

std::vector<Row> rows_of(const Json& digest) {
  const auto as_it_is = [](const std::string& /*index*/, const Json& entry) {
    return entry.is_string() ? entry.get<std::string>() : to_text(entry);
  };
  const auto summary = [](const std::string& name, const Json& entry) {
    return fmt::format("{}: {}", name, text_member(entry, "summary"));
  };
  const Json& check = digest["verification"];
  const Json& egress = digest["egress"];
  const Json& workspace = digest["workspace"];
  std::vector<Row> rows{
      {"record", {fmt::format("{}: {}", text_member(check, "status"), text_member(check, "detail"))}},
      {"started", {text_member(digest, "timestamp_utc")}},
      {"command", {command_line(digest["command"])}},
      {"image", {text_member(digest, "image_name")}},
      {"replays", {text_member(digest["replays"], "recording")}},
      row_of("checked", digest["containment"], summary),
      row_of("waived", digest["waived_layers"], as_it_is),
      row_of("calls", digest["calls"], summary),
      actions_row(digest),
      row_of("tokens", digest["models"],
             [](const std::string& model, const Json& spent) {
               return fmt::format(
                   "{}: {} in{}, {} out{}", model, to_text(spent["input_tokens"]),
                   spent["cache_read_tokens"] == 0
                       ? ""
                       : fmt::format(" ({} from the cache)", to_text(spent["cache_read_tokens"])),
                   to_text(spent["output_tokens"]), spent["estimated_calls"] == 0 ? "" : " (some estimated)");
             }),
      {"egress",
       {egress["allowed"] == 0 && egress["refused"] == 0
            ? ""
            : fmt::format("{} allowed, {} refused", to_text(egress["allowed"]), to_text(egress["refused"]))}},
      row_of("refused", digest["refused"],
             [](const std::string& /*index*/, const Json& entry) {
               return text_member(entry, "what") +
                      (entry["count"] == 1 ? "" : " x" + to_text(entry["count"]));
             }),
      {"workspace", {text_member(workspace, "summary")}},
      row_of("flagged", member(workspace, "flagged"), as_it_is),
      row_of("changes", member(workspace, "changes"), as_it_is),
      row_of(
          "output", digest["output"]["files"],
          [](const std::string& /*index*/, const Json& file) {
            return fmt::format("{} ({})", text_member(file, "path"), format_size(file["size"]));
          },
          digest["output"]["count"])};
  for (Row& row : rows) {
    std::erase(row.lines, "");
    const size_t count = std::max(row.count, row.lines.size());
    row.lines.resize(std::min(row.lines.size(), kMostLines));
    for (std::string& line : row.lines) line = one_line(line);
    if (count > kMostLines)
      row.lines.push_back(one_line(
          fmt::format("and more; `mcpsidecar runs report {}` has them", text_member(digest, "name"))));
  }
  std::erase_if(rows, [](const Row& row) { return row.lines.empty(); });
  return rows;
}

// Nothing in a code span is markup, and only as many backticks as opened it can close it.
std::string code_span(const std::string& line) {
  std::string fence = "`";
  while (contains(line, fence)) fence += '`';
  return fmt::format("{0}{1}{2}{1}{0}", fence, fence.size() > 1 ? " " : "", line);
}

}  // namespace

std::string command_line(const Json& command) {
  Strings words;
  for (const Json& word : command)
    words.push_back(shell_quote(word.is_string() ? word.get<std::string>() : to_text(word)));
  return fmt::format("{}", fmt::join(words, " "));
}

std::string unapplied_note(const Json& heading) {
  const std::string work = text_member(heading, "unapplied");
  if (work.empty()) return "";
  const std::string later = text_member(heading, "continued_by");
  return fmt::format("  [unapplied: {}{}]", work, later.empty() ? "" : "; continued by " + one_line(later));
}

std::string list_as_text(const Json& headings) {
  const auto line = [](const auto&... cells) {
    return fmt::format(fmt::runtime("{:<27}  {:<15}  {:>4}  {:>8}  {}\n"), cells...);
  };
  std::string text = line("RUN", "OUTCOME", "EXIT", "TIME", "COMMAND");
  for (const Json& run : headings) {
    const Json& code = member(run, "exit_code");
    const Json& took = member(run, "duration_ms");
    text += line(one_line(text_member(run, "name")), one_line(text_member(run, "outcome"), 20),
                 code.is_number() ? to_text(code) : "-",
                 took.is_number_unsigned() ? format_duration(Milliseconds(took.get<std::uint32_t>())) : "-",
                 one_line(command_line(member(run, "command")), 50) + unapplied_note(run));
  }
  return text;
}

std::string digest_as_text(const Json& digest) {
  std::string text = fmt::format("{}: {}\n", one_line(text_member(digest, "name")),
                                 one_line(text_member(digest, "verdict"), 1000));
  for (const Row& row : rows_of(digest)) {
    for (const std::string& line : row.lines)
      text += fmt::format("  {:<12} {}\n", &line == row.lines.data() ? row.label + ":" : "", line);
  }
  return text;
}

std::string digest_as_markdown(const Json& digest) {
  const Json& status = digest["verification"]["status"];
  std::string text = fmt::format("### {} mcpsidecar: {}\n\n- **Run:** {}\n",
                                 digest["exit_code"] != 0 || status == "failed" ? "❌"
                                 : status == "intact"                           ? "✅"
                                                                                : "⚠️",
                                 code_span(one_line(text_member(digest, "verdict"))),
                                 code_span(one_line(text_member(digest, "name"))));
  for (const Row& row : rows_of(digest)) {
    text += fmt::format("- **{}{}:**", static_cast<char>(std::toupper(row.label[0])), row.label.substr(1));
    for (const std::string& line : row.lines)
      text += (row.lines.size() == 1 ? " " : "\n  - ") + code_span(line);
    text += "\n";
  }
  return text;
}

}  // namespace mcpsidecar::report
