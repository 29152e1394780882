#include "mcpsidecar/base/self.hpp"
#include "support.hpp"

int main(int argc, char** argv) {
  // As in the product: a write to a child that has already exited must fail, and not raise SIGPIPE.
  mcpsidecar::prepare_process();
  ::testing::InitGoogleMock(&argc, argv);
  return RUN_ALL_TESTS();
}
