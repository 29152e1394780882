#include "mcpsidecar/workspace/diff.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <unordered_map>

#include <dtl/dtl.hpp>
#include <nlohmann/json.hpp>

#include "mcpsidecar/base/log.hpp"

namespace mcpsidecar::workspace {
namespace {

using Kind = TarEntry::Kind;

constexpr size_t kContext = 3;
constexpr Bytes kLargestText = 8 * kMiB;
// The search takes time by the square of the lines that differ.
constexpr size_t kMostCompared = 20'000;

struct Line {
  char mark;
  std::string_view text;
};

std::vector<std::string_view> lines_of(std::string_view text) {
  std::vector<std::string_view> lines;
  while (!text.empty())
    text.remove_prefix(
        lines.emplace_back(text.substr(0, std::min(text.find('\n'), text.size() - 1) + 1)).size());
  return lines;
}

std::vector<Line> edit_script(const std::vector<std::string_view>& a,
                              const std::vector<std::string_view>& b) {
  // Only lines that both sides have can pair up.
  std::unordered_map<std::string_view, std::pair<size_t, unsigned>> seen;
  for (const std::string_view line : a) seen.try_emplace(line, seen.size(), 1U);
  for (const std::string_view line : b) seen.try_emplace(line, seen.size(), 0U).first->second.second |= 2U;
  const auto head = static_cast<size_t>(std::ranges::mismatch(a, b).in1 - a.begin());
  size_t tail = 0;
  while (head + tail < std::min(a.size(), b.size()) && a[a.size() - 1 - tail] == b[b.size() - 1 - tail])
    ++tail;
  const auto shared = [&](const std::vector<std::string_view>& side) {
    std::vector<size_t> ids;
    for (size_t i = head; i + tail < side.size(); ++i) {
      if (const auto [id, sides] = seen.at(side[i]); sides == 3) ids.push_back(id);
    }
    return ids;
  };
  std::vector<size_t> common = shared(a);
  if (const std::vector<size_t> other = shared(b); common != other) {
    dtl::Diff<size_t> search(common, other);
    if (common.size() + other.size() <= 2 * kMostCompared) search.compose();
    common = search.getLcsVec();
  }

  std::vector<Line> script;
  size_t i = 0;
  size_t j = 0;
  const auto keep = [&] {
    script.push_back({' ', a.at(i++)});
    ++j;
  };
  while (i < head) keep();
  for (const size_t id : common) {
    while (seen.at(a.at(i)).first != id) script.push_back({'-', a[i++]});
    while (seen.at(b.at(j)).first != id) script.push_back({'+', b[j++]});
    keep();
  }
  while (i + tail < a.size()) script.push_back({'-', a[i++]});
  while (j + tail < b.size()) script.push_back({'+', b[j++]});
  while (i < a.size()) keep();
  return script;
}

std::string git_mode(const Stored& stored) {
  return stored.entry.kind == Kind::kLink ? "120000" : fmt::format("100{:03o}", stored.entry.mode);
}

class Patch {
 public:
  explicit Patch(const Changes& changes)
      : changes_(changes),
        before_(changes.folder / Changes::kBefore),
        after_(changes.folder / Changes::kAfter) {}

  [[nodiscard]] std::string of(const Change& change) const {
    const std::string& flag = changes_.flag_of(change);
    std::string text = flag.empty() ? "" : fmt::format("# flagged: {}\n", flag);
    if (change.before_lost)
      text += "# the host's file changed during the run, so the sandbox's is shown whole\n";
    const Change* origin = change.partner.empty() ? &change : changes_.find(change.partner);
    const Stored* old =
        origin != nullptr && origin->before && !origin->was_folder() ? &*origin->before : nullptr;
    const Stored* now = change.after && !change.is_folder() ? &*change.after : nullptr;
    if (old == nullptr && now == nullptr)
      return fmt::format("{}# {} the empty folder {}\n", text, change.status(), shown_path(change.path));
    if (old != nullptr && now != nullptr && old->entry.kind != now->entry.kind)
      return text + section(old, nullptr) + section(nullptr, now);
    return text + section(old, now);
  }

 private:
  [[nodiscard]] std::string section(const Stored* old, const Stored* now) const {
    const std::string& from = (old != nullptr ? old : now)->entry.path;
    const std::string& to = (now != nullptr ? now : old)->entry.path;
    std::string text = fmt::format("diff --git {} {}\n", shown_path("a/" + from), shown_path("b/" + to));
    if (old == nullptr) text += fmt::format("new file mode {}\n", git_mode(*now));
    if (now == nullptr) text += fmt::format("deleted file mode {}\n", git_mode(*old));
    if (old != nullptr && now != nullptr) {
      if (git_mode(*old) != git_mode(*now))
        text += fmt::format("old mode {}\nnew mode {}\n", git_mode(*old), git_mode(*now));
      if (from != to)
        return text + fmt::format("similarity index 100%\nrename from {}\nrename to {}\n", shown_path(from),
                                  shown_path(to));
      if (old->entry.size == now->entry.size && old->entry.target == now->entry.target &&
          after_.same_bytes(*now, before_.descriptor(), old->offset))
        return text;
    }
    const std::string left = old != nullptr ? shown_path("a/" + from) : "/dev/null";
    const std::string right = now != nullptr ? shown_path("b/" + to) : "/dev/null";
    const auto content = [](const Archive& archive, const Stored* stored) {
      return stored == nullptr                   ? ""
             : stored->entry.size > kLargestText ? std::string(1, '\0')
                                                 : archive.text(*stored);
    };
    const std::string a = content(before_, old);
    const std::string b = content(after_, now);
    if (a.find('\0') != std::string::npos || b.find('\0') != std::string::npos)
      return text + fmt::format("Binary files {} and {} differ\n", left, right);
    // A name with a space ends at a tab.
    const auto ended = [](const std::string& name) { return contains(name, " ") ? name + "\t" : name; };
    return a == b ? text : fmt::format("{}--- {}\n+++ {}\n{}", text, ended(left), ended(right), hunks(a, b));
  }

  const Changes& changes_;
  Archive before_;
  Archive after_;
};

}  // namespace

Style style_for(int fd) {
  if (::isatty(fd) == 0) return Style::kExact;
  return log::wants_colour(fd) ? Style::kColoured : Style::kSafe;
}

std::string styled(std::string patch, Style style) {
  if (style == Style::kExact) return patch;
  const bool coloured = style == Style::kColoured;
  std::string text;
  for (const std::string_view line : split(patch, '\n')) {
    const char mark = line.front();
    const char* colour = mark == '+'   ? "32"
                         : mark == '-' ? "31"
                         : mark == '@' ? "36"
                         : mark == '#' ? "1;33"
                         : mark == ' ' ? "0"
                                       : "1";
    if (coloured) text += fmt::format("\x1b[{}m", colour);
    text += printable(line, true);
    text += coloured ? "\x1b[0m\n" : "\n";
  }
  return text;
}

std::string hunks(std::string_view before, std::string_view after) {
  const std::vector<Line> script = edit_script(lines_of(before), lines_of(after));
  std::string text;
  size_t old_line = 0;
  size_t new_line = 0;
  for (size_t at = 0; at < script.size();) {
    size_t first = at;
    while (first < script.size() && script[first].mark == ' ') ++first;
    if (first == script.size()) break;
    size_t last = first;
    for (size_t i = first; i < script.size() && i <= last + (2 * kContext) + 1; ++i)
      last = script[i].mark == ' ' ? last : i;
    for (; at + kContext < first; ++at, ++new_line) ++old_line;
    std::string body;
    size_t old_count = 0;
    size_t new_count = 0;
    for (; at < std::min(script.size(), last + kContext + 1); ++at) {
      const auto [mark, line] = script[at];
      old_count += mark != '+' ? 1 : 0;
      new_count += mark != '-' ? 1 : 0;
      body +=
          fmt::format("{}{}{}", mark, line, line.ends_with('\n') ? "" : "\n\\ No newline at end of file\n");
    }
    text += fmt::format("@@ -{},{} +{},{} @@\n{}", old_line + std::min<size_t>(old_count, 1), old_count,
                        new_line + std::min<size_t>(new_count, 1), new_count, body);
    old_line += old_count;
    new_line += new_count;
  }
  return text;
}

void write_diff(const Changes& changes, const std::vector<const Change*>& chosen, Style style,
                const TarWriter::Sink& sink) {
  const Patch patch(changes);
  for (const Change* change : chosen) {
    if (changes.is_shown(*change)) sink(styled(patch.of(*change), style));
  }
}

std::string shown_path(std::string_view path) {
  if (printable(path) == path && to_text(path) == fmt::format("\"{}\"", path)) return std::string(path);
  std::string text = "\"";
  for (const unsigned char c : path) {
    if (c == '"' || c == '\\') text += '\\';
    text += c < ' ' || c > '~' ? fmt::format("\\{:03o}", c) : std::string(1, static_cast<char>(c));
  }
  return text + '"';
}

std::string headline(const Change& change, const Changes& changes) {
  const std::string& flag = changes.flag_of(change);
  const bool folder = change.after ? change.is_folder() : change.was_folder();
  return fmt::format(
      "{:<9} {}{}{}{}", change.status(), change.partner.empty() ? "" : shown_path(change.partner) + " -> ",
      shown_path(change.path), folder ? "/" : "", flag.empty() ? "" : fmt::format("  (flagged: {})", flag));
}

std::string tally(const Changes& changes) {
  size_t shown = 0;
  size_t flagged = 0;
  for (const Change& change : changes.list) {
    if (!changes.is_shown(change)) continue;
    ++shown;
    if (!changes.flag_of(change).empty()) ++flagged;
  }
  std::string text = shown == 0 ? "no changes" : count_of(shown, "change");
  if (flagged > 0) text += fmt::format(" ({} flagged)", flagged);
  if (!changes.commits.empty()) text += ", " + count_of(changes.commits.size(), "commit");
  if (changes.ignored > 0) text += fmt::format("; {} ignored", count_of(changes.ignored, "file"));
  return text;
}

}  // namespace mcpsidecar::workspace
