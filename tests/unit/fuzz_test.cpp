#include "support.hpp"
#include "targets.hpp"

namespace mcpsidecar {
namespace {

class Parser : public ::testing::TestWithParam<std::string> {
 protected:
  // The fuzzers' seeds, and all that they have found.
  static FileSet inputs() {
    FileSet files;
    for (const auto& entry : fs::directory_iterator(fs::path(FUZZ_INPUTS) / GetParam()))
      files[entry.path()] = read_file(entry);
    return files;
  }
  fuzz::Target target_ = fuzz::targets().at(GetParam());
};

TEST_P(Parser, TakesEachKeptInput) {
  for (const auto& [name, bytes] : inputs()) EXPECT_NO_THROW(target_(bytes)) << name;
}

TEST_P(Parser, TakesAKeptInputWithAPartReplaced) {
  const FileSet files = inputs();
  for_all([&] {
    std::string bytes = (*rc::gen::elementOf(files)).second;
    const size_t at = *rc::gen::resize(100, rc::gen::inRange<size_t>(0, bytes.size()));
    target_(bytes.replace(at, *rc::gen::inRange<size_t>(0, 8),
                          *rc::gen::resize(4, rc::gen::arbitrary<std::string>())));
  });
}

INSTANTIATE_TEST_SUITE_P(Each, Parser,
                         ::testing::Values("link", "json-rpc", "squid-log", "spec", "archive", "http",
                                           "connect", "tls-name", "git-packets", "dns", "multipart"));

}  // namespace
}  // namespace mcpsidecar
