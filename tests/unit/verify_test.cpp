#include "mcpsidecar/record/verify.hpp"

#include "mcpsidecar/record/manifest.hpp"
#include "mcpsidecar/record/run_record.hpp"
#include "support.hpp"

namespace mcpsidecar::record {
namespace {

class Verify : public ::testing::Test {
 protected:
  void make(bool finished = true) {
    RunRecord record(directory_, {{"mcp_sidecar_container_name", "x"}}, key_);
    for (const char* call : {"1", "2"}) {
      record.journal().append(kMcpCall.intent, {{"call", call}, {"type", "tool"}, {"tool", "search"}});
      record.journal().append(kMcpCall.result, {{"call", call}, {"success", true}});
    }
    write_files(directory_, {{"output/answer.txt", "42\n"}, {"stdout.txt", "hello\n"}});
    if (finished) record.finish({Outcome::kExited, 0});
  }

  [[nodiscard]] std::string verdict() const {
    const Verification found = verify_run(directory_, key_);
    return std::string(found.name()) + ": " + found.detail;
  }

  // The verdict on a journal of these of its lines.
  std::string with_lines(std::initializer_list<size_t> numbers) {
    if (journal_.empty()) journal_ = read_file(directory_ / kJournal);
    std::string text;
    for (const size_t number : numbers) text.append(split(journal_, '\n').at(number - 1)).append("\n");
    write_file(directory_ / kJournal, text);
    return verdict();
  }

  TemporaryDirectory base_;
  fs::path directory_ = create_run_directory(base_.path());
  SigningKey key_ = SigningKey::generate();
  std::string journal_;
};

TEST_F(Verify, AnyChangeOfOneByteFails) {
  make();
  std::vector<fs::path> files;
  for (const auto& entry : fs::recursive_directory_iterator(directory_)) {
    if (entry.is_regular_file()) files.push_back(entry);
  }
  ASSERT_EQ(files.size(), 8U);
  for_all([&] {
    const fs::path& file = files[*rc::gen::resize(100, rc::gen::inRange<size_t>(0, files.size()))];
    const std::string original = read_file(file);
    const size_t at = *rc::gen::resize(100, rc::gen::inRange<size_t>(0, original.size()));
    const char flip = static_cast<char>(*rc::gen::resize(100, rc::gen::inRange(1, 256)));
    for (const std::string& changed :
         {std::string(original).replace(at, 1, 1, static_cast<char>(original[at] ^ flip)),
          std::string(original).erase(at, 1), std::string(original).insert(at, 1, flip)}) {
      write_file(file, changed);
      const std::string found = verdict();
      write_file(file, original);
      RC_ASSERT(found.starts_with("failed: "));
      RC_ASSERT(contains(found, file.filename().string()));
    }
  });
  EXPECT_THAT(verdict(), HasSubstr("intact: 6 files and 5 records"));
}

TEST_F(Verify, NamesWhatHappenedToTheJournal) {
  make();
  EXPECT_EQ(with_lines({1, 2, 4, 5}), "failed: events.jsonl: record 3 was removed");
  EXPECT_EQ(with_lines({1, 2, 3}), "failed: events.jsonl: records 4 to 5 were removed");
  EXPECT_EQ(with_lines({1, 2, 2, 3, 4, 5}), "failed: events.jsonl: line 3 was added: it repeats record 2");
  EXPECT_THAT(with_lines({1, 3, 2, 4, 5}), HasSubstr("reordered: record 2 is on line 3"));
  EXPECT_THAT(with_lines({1, 2, 3, 4, 5}), HasSubstr("intact"));
}

TEST_F(Verify, NamesWhatHappenedToAFile) {
  make();
  write_file(directory_ / "output/more", "");
  EXPECT_EQ(verdict(), "failed: output/more was added");
  fs::rename(directory_ / "stdout.txt", base_.path() / "moved");
  EXPECT_EQ(verdict(), "failed: stdout.txt was removed");
  fs::create_symlink(base_.path() / "moved", directory_ / "stdout.txt");
  EXPECT_EQ(verdict(), "failed: stdout.txt is no longer a file that can be read");
  fs::remove(directory_ / kManifest);
  EXPECT_THAT(verdict(), HasSubstr("failed: manifest.json was removed"));
}

TEST_F(Verify, AnotherKeyFails) {
  make();
  write_manifest(directory_, Json::parse(read_file(directory_ / kManifest)), SigningKey::generate());
  EXPECT_THAT(verdict(), HasSubstr("failed: manifest.json was signed with another key"));
}

TEST_F(Verify, AKilledRunIsIncompleteUpToItsLastWholeRecord) {
  make(false);
  const std::string journal = read_file(directory_ / kJournal);
  write_file(directory_ / kJournal, journal.substr(0, journal.size() - 20));
  EXPECT_THAT(verdict(), ::testing::AllOf(HasSubstr("incomplete"), HasSubstr("up to record 3")));
  ASSERT_TRUE(RunRecord::recover(directory_, key_));
  EXPECT_THAT(verdict(), ::testing::AllOf(HasSubstr("incomplete"), HasSubstr("was killed")));
}

}  // namespace
}  // namespace mcpsidecar::record
