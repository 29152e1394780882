#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <cstdlib>

#include <nlohmann/json.hpp>

#include "mcpsidecar/base/error.hpp"
#include "mcpsidecar/base/files.hpp"
#include "mcpsidecar/base/text.hpp"

namespace mcpsidecar {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;

// The message and hint of the Error that `action` throws.
inline std::string failure_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    return std::string(error.what()) + " | " + error.hint();
  }
  return "(nothing was thrown)";
}

// The seed is fixed, unless RC_PARAMS gives another.
template <typename Property>
void for_all(Property property) {
  ::setenv("RC_PARAMS", "seed=20261225 max_success=300", 0);
  EXPECT_TRUE(rc::check(::testing::UnitTest::GetInstance()->current_test_info()->name(), property));
}

// Hands `text` to `feed` in pieces of random sizes.
inline void feed_in_pieces(std::string_view text, const std::function<void(std::string_view)>& feed) {
  while (!text.empty()) {
    const size_t size = std::min(text.size(), *rc::gen::inRange<size_t>(1, 40));
    feed(text.substr(0, size));
    text.remove_prefix(size);
  }
}

}  // namespace mcpsidecar
